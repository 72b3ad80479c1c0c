"""Find access tokens in text: by the shape that their issuer gives them, or because they look random."""

import re
from collections.abc import Iterator
from itertools import pairwise

KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|sk-(?=[\w-]{0,200}[A-Za-z0-9]{20})[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|wandb_v1_\w{30,}"
    r"|(?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
MIN_LENGTH = 16
"""The shortest string that can count as a random token. Shorter ones may be abbreviations or ids."""
MIN_PIECE_LENGTH = 8
"""The shortest token where the context is already suspect, such as a part of a URL's path."""

_MIN_ODD_SHARE = 0.3
_WINDOW = 32
_REST_OF_UUID = r"(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HASH = re.compile(rf"[0-9a-fA-F]+(?:{_REST_OF_UUID})?")
_CANDIDATE = re.compile(r"[A-Za-z0-9_+/-]+={0,2}")
_PIECE = re.compile(rf"[A-Za-z0-9]+(?:{_REST_OF_UUID})?")
_NUMBER = re.compile(r"\d{1,23}(?:[eET]\d{0,9}Z?)?|0x[0-9a-fA-F]{1,16}")
_LONG_HEX = re.compile(r"[0-9a-f]{24}|[0-9A-F]{24}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")
# Each letter, with those that commonly follow it. These pairs are over 95% of all pairs in English identifiers,
# and under half of those in random letters.
_FOLLOWERS = """a:bcdfgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstu d:adeilorsu e:abcdefgilmnpqrstvwxy f:aefilortu
    g:aehilnorsu h:aeiortu i:abcdefglmnoprstvxz j:eou k:aeins l:adeilopstuy m:abeimopsu n:acdefgiknopstuv
    o:abcdfgiklmnoprstuvw p:adehiloprstuy q:u r:acdefgiklmnoprstuvy s:acehiklmopstuy t:acehiloprstuy
    u:abcdefgilmnprst v:aeio w:aehinors x:cept y:enpst z:aeio"""
_COMMON_PAIRS = frozenset(entry[0] + follower for entry in _FOLLOWERS.split() for follower in entry[2:])


def random_tokens(text: str, min_length: int = MIN_LENGTH) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each random token, in order.

    Base64 has `-`, `_`, `+` and `/` among its characters, so a token reaches over those until it meets a word.
    """
    for candidate in _CANDIDATE.finditer(text):
        if len(candidate[0]) < min_length:
            continue
        for pieces in _between_words(text, *candidate.span()):
            if _is_token([piece[0] for piece in pieces], min_length):
                is_last = not text[pieces[-1].end() : candidate.end()].strip("=")
                yield pieces[0].start(), candidate.end() if is_last else pieces[-1].end()


def is_hash(token: str) -> bool:
    """Return whether the token is hexadecimal or a UUID, as commit hashes and trackers' run ids are."""
    return _HASH.fullmatch(token.replace("\\", "/").rpartition("/")[2]) is not None


def looks_random(piece: str) -> bool:
    """Return whether these letters and digits are neither words nor a number. Only a UUID has hyphens."""
    if _NUMBER.fullmatch(piece):
        return False
    if "-" in piece or _LONG_HEX.search(piece) or (_HASH.fullmatch(piece) and not piece.isalpha()):
        return True
    odd = list(_odd_pairs(piece))
    # Long words around a token must not hide it.
    windows = (odd[at : at + _WINDOW] for at in range(0, max(1, len(odd) - _WINDOW + 4), 4))
    return any(sum(window) >= max(3, _MIN_ODD_SHARE * len(window)) for window in windows)


def _odd_pairs(piece: str) -> Iterator[bool]:
    """Yield, for each pair of neighbouring characters, whether it would be odd in a name such as `BertForMaskedLM`."""
    for at, (first, second) in enumerate(pairwise(piece), 1):
        if first.isdigit() and second.isdigit():
            continue
        if second.isupper() and len(following := piece[at + 1 : at + 3]) == 2 and following.islower():
            yield (second + following[0]).lower() not in _COMMON_PAIRS
        else:
            yield (first.islower() and second.isupper()) or (first + second).lower() not in _COMMON_PAIRS


def _between_words(text: str, start: int, end: int) -> Iterator[list[re.Match[str]]]:
    """Split `text[start:end]` at plain words, and yield the runs of letters and digits between two words as a list."""
    pieces: list[re.Match[str]] = []
    for piece in _PIECE.finditer(text, start, end):
        if not _is_word(piece[0]):
            pieces.append(piece)
        elif pieces:
            yield pieces
            pieces = []
    if pieces:
        yield pieces


def _is_word(piece: str) -> bool:
    return _WORD.fullmatch(piece) is not None and (len(piece) < MIN_PIECE_LENGTH or not looks_random(piece))


def _is_token(pieces: list[str], min_length: int) -> bool:
    random = [piece for piece in pieces if len(piece) > 4 and looks_random(piece)]
    if any(len(piece) >= min_length for piece in random):
        return True
    # Settings such as `lr1e4bs32_wd01ep10` look random too, but seldom mix the cases.
    mixed = [piece for piece in random if not (piece.islower() or piece.isupper())]
    return sum(map(len, mixed)) >= 0.75 * min_length and sum(map(len, pieces)) >= 1.25 * min_length
