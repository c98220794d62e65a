"""What exports do to IDs: text stored as bytes, and whole numbers written with an exponent."""

import polars as pl

_EXPONENT = r"^\s*-?\d(\.\d+)?[eE]\+\d\d?\s*$"
_EXACT_UP_TO = 2.0**53


def decoded(values: pl.Series) -> pl.Series:
    """Bytes as the text that they spell. Others, such as a UUID's, are written in hexadecimal."""
    if values.dtype == pl.List(pl.Binary):
        return values.list.eval(_decoded(pl.element()))
    if values.dtype != pl.Binary:
        return values
    return values.to_frame().select(_decoded(pl.first())).to_series().alias(values.name)


def _decoded(values: pl.Expr) -> pl.Expr:
    # The cast fails on any value that is no UTF-8, so those are set aside first.
    digits = values.bin.encode("hex")
    tail = "[89ab]."
    character = (
        rf"[2-6].|7[^f]|c[2-9a-f]{tail}|d.{tail}|e0[ab].{tail}|ed[89].{tail}|e[1-9a-cef]{tail}{tail}"
        rf"|f0[9ab].{tail}{tail}|f[1-3]{tail}{tail}{tail}|f48.{tail}{tail}"
    )
    text = pl.when(digits.str.contains(f"^({character})*$")).then(digits).str.decode("hex")
    return text.cast(pl.String).fill_null(digits)


def without_exponents(values: pl.Series) -> pl.Series:
    """`1.23e+02` is the ID 123, as NumPy and R write it."""
    if values.dtype == pl.List(pl.String):
        has_any = values.explode().str.contains("+", literal=True).any()
        return values.list.eval(_whole(pl.element())) if has_any else values
    if values.dtype != pl.String or not values.str.contains("+", literal=True).any():
        return values
    return values.to_frame().select(_whole(pl.first())).to_series().alias(values.name)


def _whole(text: pl.Expr) -> pl.Expr:
    number = text.str.extract(_EXPONENT, 0).str.strip_chars().cast(pl.Float64)
    whole = pl.when((number == number.floor()) & (number.abs() <= _EXACT_UP_TO)).then(number)
    return whole.cast(pl.Int64).cast(pl.String).fill_null(text)


def have_lost_digits(ids: pl.Series) -> bool:
    """Whether any is like 1.23457E+18: too large to be read, or with fewer digits than its size."""
    if ids.dtype != pl.String:
        return False
    found = ids.str.extract_groups(r"^\d[.,](\d+)[eE]\+(\d\d)$").struct.unnest().drop_nulls()
    digits, size = found[:, 0].str.len_bytes(), found[:, 1].cast(pl.Int64)
    return bool((((digits < size) & (digits >= 4)) | (size > 15)).any())
