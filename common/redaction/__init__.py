"""Keep passwords and access tokens out of the warehouse. See docs/secrets.md.

Text goes in, and comes out with its secrets replaced. Read `text.py` first. The functions differ in what they do with
a random-looking token that no name or pattern marks as a secret:

| Kind of text | Function | An unmarked token |
|---|---|---|
| Errors, rejected lines, reasons | `redact_text`, `redact_raw` | Is dropped |
| Params, tags, models, findings | `redact`, `redact_tag`, `redact_model`, `redact_message` | Stays if it can be an id |
| Paths, run names, keys | `redact_name`, `redact_key` | Stays. A secret becomes an alias, so that names stay apart |

Each function is idempotent: redacting its output again changes nothing.
"""

from runlake.common.redaction.aliases import has_alias, redact_key, redact_name
from runlake.common.redaction.names import REDACTED, is_secret_name
from runlake.common.redaction.params import redact, redact_tag
from runlake.common.redaction.text import only_numbers, redact_message, redact_model, redact_raw, redact_text

__all__ = [
    "REDACTED",
    "has_alias",
    "is_secret_name",
    "only_numbers",
    "redact",
    "redact_key",
    "redact_message",
    "redact_model",
    "redact_name",
    "redact_raw",
    "redact_tag",
    "redact_text",
]
