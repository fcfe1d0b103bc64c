"""What a column's name says about its contents."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+|[^\w\s.\-]")
_PERSON = r"(?:person|patient|pat|pt|subject|subj|usubj|participant|member|bene|individual)"
_PERSON_ID = re.compile(
    rf"{_PERSON}(?:id|key|no|num|number|#|sourcevalue)"
    r"|person|patient|subject|participant|mrn|eid|pid|seqn"
)
_PERSONAL = re.compile(
    rf"(?:{_PERSON}|first|last|full|given|family|middle|maiden|sur|provider|doctor)?name"
    r"|first|last|initials|(?:zip|post|postal)(?:code)?|(?:record|account|accession)(?:no|number)"
)
_PERSONAL_WORDS = frozenset(
    {"mrn", "ssn", "npi", "email", "phone", "telephone", "address", "street", "passport"}
)
_TEXT_WORDS = frozenset({"note", "notes", "comment", "comments", "text", "remarks", "narrative"})
_DATE_WORDS = frozenset({"date", "datetime", "dt", "dob", "dod", "birthdate", "deathdate"})
_USUAL = re.compile(
    r"[a-z]+(?:_[a-z]+)+(?:_\d)?|age|sex|gender|race|ethnicity|group|arm|site|status|code|type|value"
    r"|label|category|outcome|diagnosis|description|city|state|country|treatment"
)


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def names_person(name: str) -> bool:
    return bool(_PERSON_ID.fullmatch("".join(words(name))))


def names_code(name: str) -> bool:
    """A number that stands for a category."""
    return "".join(words(name)).endswith(("conceptid", "code", "sourcevalue"))


def names_identifier(name: str) -> bool:
    parts = words(name)
    is_key = parts[-1:] in (["id"], ["uuid"], ["guid"], ["identifier"]) and not names_code(name)
    is_personal = _PERSONAL.fullmatch("".join(parts)) or not _PERSONAL_WORDS.isdisjoint(parts)
    return is_key or bool(is_personal) or names_person(name)


def names_free_text(name: str) -> bool:
    return not _TEXT_WORDS.isdisjoint(words(name)[-1:])


def names_date(name: str) -> bool:
    return not _DATE_WORDS.isdisjoint(words(name))


def is_usual_name(cell: str) -> bool:
    """Whether a cell reads as a column's name even with nothing to compare it to."""
    if len(words(cell)) <= 2 and (names_identifier(cell) or names_date(cell)):
        return not any(map(str.isdigit, cell))
    return bool(_USUAL.fullmatch(cell.lower())) or cell.lower() in _TEXT_WORDS
