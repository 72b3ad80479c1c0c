"""The page as one file, with its styles, modules and chart library inside. A report also holds its data."""

import gzip
import re
import secrets
from base64 import b64encode
from importlib.resources import files
from string import punctuation
from urllib.parse import quote

import msgspec

from runlake.pipelines.checks.hyperparameters import column_from, defines_experiment
from runlake.warehouse.query.overview import Record
from runlake.warehouse.query.page import templates
from runlake.warehouse.query.varying import Vocabulary

VOCABULARY = Vocabulary(defines_experiment, column_from)

# Escaping only what a data URL must is a fifth shorter than base64.
_UNESCAPED = " " + punctuation.replace("%", "").replace("#", "")
_INDENT_AND_COMMENT = re.compile(r"^ *(?:(?://.*|/\*\*(?:(?!\*/).)*(?:\*/)?|\*[ /].*)$)?", re.MULTILINE)


def render_page(data: Record | None = None) -> str:
    """Return the page's HTML. A report embeds `data`. Without `data`, the page queries the server that sent it."""
    assets = files("runlake.cli.page") / "assets"
    # An import map lets the modules import each other from within one file, so nothing has to be bundled.
    modules = {
        f"#{path.name.removesuffix('.js')}": _data_url(path.read_text("utf-8"))
        for path in assets.iterdir()
        if path.name.endswith(".js")
    }
    parts = {
        "nonce": secrets.token_urlsafe(),
        "connect": "'self'" if data is None else "'none'",
        "data": _json(data and data | {"curves": _packed(data["curves"])}),
        "templates": _json(_packed(templates())),
        "modules": _json({"imports": modules}),
    }

    def part(match: re.Match[str]) -> str:
        return parts.get(match[1]) or assets.joinpath(*match[1].split("/")).read_text("utf-8")

    return re.sub(r"\{\{([\w./]+)\}\}", part, (assets / "page.html").read_text("utf-8"))


def _data_url(module: str) -> str:
    """Turn a JavaScript module into a data URL without its indents and comment lines. Line numbers are kept."""
    return f"data:text/javascript,{quote(_INDENT_AND_COMMENT.sub('', module), _UNESCAPED)}"


def _packed(value: object) -> str:
    """Encode a value as JSON, gzip and base64. Only curves and SQL are packed, so a report's text stays searchable."""
    return b64encode(gzip.compress(msgspec.json.encode(value), 6, mtime=0)).decode()


def _json(value: object) -> str:
    # Without a `<`, no name or param can end the script element.
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")
