"""What an argument's value stands for: several records in one text, or ones not yet known."""

import re
from collections.abc import Mapping
from typing import Any

PLURAL = re.compile(r"_\w*[^sui]s$")
_IDS = re.compile(r"(^|_)ids?$")
_ONE_THING = re.compile(
    r"(^|_)(amount|price|total|cost|fee|dollars|cents|euros|address|street|city|location"
    r"|coordinates|date|time|password)$"
)
_AMOUNT = re.compile(r"[^\w\s]{0,2}(\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+,\d+)[^\w\s]?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MOMENT = re.compile(
    rf"([a-z]{{3,9}}, )?(\d+[-/.]\d+[-/.]\d+|{_MONTH} \d\w*,? \d{{4}}|\d\w* {_MONTH},? \d{{4}})"
    r"(,? \d+:[\d:.]+( ?[a-z]{1,4}| ?[+-][\d:]+)?)?",
    re.IGNORECASE,
)
_REMARKS = re.compile(r"(^|_)(notes|comments|details|remarks|reasons)$")
_SENTENCE = re.compile(
    r"(^| )(the|is|are|was|for|it|to|of|by|with|that|this|not|as) ", re.IGNORECASE
)
_SEPARATOR = re.compile(r"[,;|\n\t\uff0c\u3001]")
_JOINED = re.compile(r"(?:^| )(?:and|&|\+) ")
_NAME = re.compile(r"[^\W\d_]+([-'.][^\W\d_]*)*")
_SUFFIXES = {"Jr", "Sr", "II", "III", "PhD", "MD", "Inc", "Ltd", "LLC"}
_CODE = re.compile(r"\S*[\d_/@]\S*|\S+\.\w+")
_RANGE = re.compile(r"(\d+) ?(\.{2,3}|-|to) ?(\d+)")
_REFERENCE = re.compile(
    r"""
      (?<![^\W_])\$([a-z_]|\.[a-z*]|\[|\d+(\.[a-z_]|\[)) | \$[{(]    # $step1, $.ids, $1.ids, ${x}
    | \{\{ | \{% | \{[a-z_\d][\w.\[\] -]*\} | %\(\w+\)s | ^%\w+%$    # templates
    | (?<![\w>])<(?![^<>\s]+@|https?:)[a-z_][^<>]*>(?!.*</)(?<!/>)   # <ids>, but no address or HTML
    | \#E\d{1,3}\b | ^[@\#](step|result|output|prev)
    | \b(steps?|results?|outputs?)\[ | ^step[ _-]?\d+$
    | \b(steps?|tasks?|calls?)[_.-]?\d+[.:_ ](result|output|response|ids?\b)
    | ^\w+\.(results?|outputs?|response)($|[.\[](?!(txt|json|csv|log)$))
    | \b(from|of|in|by)[ _](the[ _])?step[ _\#]?\d
    | \b(previous|prior|last|earlier|above)[ _.](step|result|output|call)
    | ^(the[ ])?(results?|outputs?)[ _](of|from)[ _] | \b(returned|found|listed)[ ](by|above)\b
    | ^(tbd|\.\.\.|…|\?+)$
    """,
    re.IGNORECASE | re.VERBOSE,
)
_REFERRING_KEY = re.compile(
    r"\$(?!(oid|date|number\w+)$)|fn::|(from_?step|(output|result)s?_?(of|from)|step_?ref)$",
    re.IGNORECASE,
)
_REFERRING_ALONE = {"ref", "reference", "var", "variable", "from", "step", "expr", "jsonpath"}
_PART_OF_A_RESULT = {"field", "path", "key", "output", "result"}


def records_in(key: str, text: str) -> list[str]:
    """The records that the text lists. Just the text, if it reads as one name, place or amount."""
    text, is_plural = text.strip(), bool(PLURAL.search(f"_{key}"))
    if _ONE_THING.search(key) or (_AMOUNT.fullmatch(text) and not is_plural):
        return [text]
    if _MOMENT.fullmatch(text) or (_REMARKS.search(key) and _SENTENCE.search(text)):
        return [text]
    if (span := _RANGE.fullmatch(text)) and (is_plural or "." in span[2]):
        return [span[1], span[3], text]  # with the whole, which a check of its ends does not name
    bracketed = text[:1] + text[-1:] in ("[]", "()", "{}")
    pieces = _SEPARATOR.split(text[1:-1] if bracketed else text)
    parts = [p for piece in pieces for each in _JOINED.split(piece) if (p := each.strip(" \r'\""))]
    if len(parts) < 2:
        words = text.split()
        coded = all(map(_CODE.fullmatch, words)) and not text.replace(" ", "").strip("+").isdigit()
        bare = is_plural and (text.islower() or _IDS.search(key) or text.replace(" ", "").isdigit())
        is_prose = _REMARKS.search(key) or _SENTENCE.search(text)
        return words if len(words) > 1 and (coded or bare) and not is_prose else [text]
    if is_plural or bracketed:
        return parts
    if any(" " in part for part in parts):
        return parts if all(_CODE.fullmatch(part.split()[-1]) for part in parts) else [text]
    named = [part for part in parts if part.rstrip(".") not in _SUFFIXES]
    is_a_name = len(named) <= 2 and all(_NAME.fullmatch(p) and p[0].isupper() for p in parts)
    return [text] if is_a_name and re.search(r", | and | & ", text) else parts


def is_reference(key: str, value: Any) -> bool:
    """It stands for another step's result or a variable, which may hold any number of records."""
    if isinstance(value, Mapping):
        names = {str(name).lower() for name in value}
        alone = names - _PART_OF_A_RESULT
        return any(map(_REFERRING_KEY.match, names)) or (
            len(alone) == 1 and alone <= _REFERRING_ALONE
        )
    if _REFERRING_KEY.match(key):
        return True
    if not isinstance(value, str) or key.endswith("password"):
        return False
    names_records = _IDS.search(key) or (PLURAL.search(f"_{key}") and not _ONE_THING.search(key))
    numbered = names_records and re.fullmatch(r"\$\d+", value)
    return bool(numbered or _REFERENCE.search(value.strip()))
