"""MovieLens, from 100K on."""

import polars as pl

from reclick.data.io.layouts.base import ANY, DIGITS, Headerless, Named, hint

_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
)
_MOVIES = (
    *hint("ignored", "title", reason="it names the movie, as its ID does"),
    *hint("list", "genres", separator="|"),
)
_USERS = (*hint("number", "age"), *hint("category", "gender", "occupation", "zip"))


def _with_genre_list(frame: pl.DataFrame) -> pl.DataFrame:
    flagged = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES]
    return frame.select("movieId", "title", genres=pl.concat_list(flagged).list.drop_nulls())


FORMATS = (
    Named("movielens", marks=("userId", "movieId", "rating", "timestamp")),
    Headerless(
        "movielens",
        fields={
            "userId": DIGITS,
            "movieId": DIGITS,
            "rating": r"[1-5](\.0)?|[0-4]\.5",
            "timestamp": r"\d{9,10}",
        },
        signature=r'[\t:,]"?[2-5][\t:,."]',
    ),
    Headerless(
        "movielens-movies",
        _MOVIES,
        fields={"movieId": DIGITS, "title": r".*\(\d{4}\)", "genres": r"\D+"},
        signature="::",
    ),
    Headerless(
        "movielens-movies",
        _MOVIES,
        adapt=_with_genre_list,
        fields={"movieId": DIGITS, "title": ANY, "released": ANY, "on_video": "", "url": ANY}
        | dict.fromkeys(_GENRES, "[01]"),
    ),
    Headerless(
        "movielens-users",
        _USERS,
        fields={"userId": DIGITS, "gender": "[FM]", "age": DIGITS, "occupation": ANY, "zip": ANY},
        signature="::",
    ),
    Headerless(
        "movielens-users",
        _USERS,
        fields={"userId": DIGITS, "age": DIGITS, "gender": "[FM]", "occupation": ANY, "zip": ANY},
        signature=r"\|",
    ),
)
