"""Writes settings.md from the settings classes: python docs/write_settings.py"""

import json
from pathlib import Path

from reclick.config import Config

# Reading the docstrings takes a quarter of a second, which no other program should pay.
Config.model_config["use_attribute_docstrings"] = True

from reclick.losses import LOSSES, LossSettings  # noqa: E402
from reclick.networks import NETWORKS, NetworkSettings  # noqa: E402
from reclick.settings import SHORT_NAMES, setting_fields  # noqa: E402

INTRODUCTION = """# Settings

<!-- Written by write_settings.py. Edit the settings classes, then run it. -->

Give a setting as `--set key=value`, in a TOML file for `--config`, or as `settings={"key": value}`
in Python. Flags beat `--set`, which beats the file, which beats `--preset`. Below those lie the
[defaults that follow from the data and the loss](training.md#defaults), and then those listed
here. An unknown key is an error. Lists take commas, or JSON: `--set network.hidden=64,32`.

```toml
model = "din"
epochs = 4

[network]
hidden = [64, 32]

[columns.history]
basket_before = "sku"
```
"""


def line(key, field, owners=""):
    default = json.dumps(field.default) if field.default is not None else ""
    short = next((f" or `{name}`" for name, full in SHORT_NAMES.items() if full == key), "")
    choices = [
        f"`{each}`" for each in getattr(field.annotation, "__args__", ()) if isinstance(each, str)
    ]
    text = field.description + (
        f" One of {', '.join(choices)}." if choices and choices[0] not in field.description else ""
    )
    return f"| `{key}`{short} | {default and f'`{default}`'} | {text}{owners} |"


def page():
    sections = {}
    for key, field in setting_fields(NetworkSettings, LossSettings):
        sections.setdefault(key.rpartition(".")[0], []).append(line(key, field))
    for section, registry in (("network", NETWORKS), ("loss", LOSSES)):
        owners = {}
        for name, kind in registry.items():
            for key, field in kind.Settings.model_fields.items():
                if key != "name":
                    owners.setdefault((key, line(f"{section}.{key}", field)), (field, []))[
                        1
                    ].append(name)
        for (key, _), (field, names) in owners.items():
            shown = "" if len(names) == len(registry) else f" For {', '.join(names)}."
            sections[section].append(line(f"{section}.{key}", field, shown))
    tables = [
        f"\n## {name or 'The run'}\n\n| Setting | Default | Meaning |\n|---|---|---|\n"
        + "\n".join(lines)
        + "\n"
        for name, lines in sorted(sections.items())
    ]
    return INTRODUCTION + "".join(tables)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
