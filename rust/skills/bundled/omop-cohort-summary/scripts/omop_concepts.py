"""Turns the concept ids and names on the command line into sets of concepts."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from input_errors import InputError, quoted
from omop_source import Field, Source

_IDS = re.compile(r"[\s,]*(?:\d{1,18}(?:[\s,]+|$))+")


@dataclass
class ConceptSet:
    domain: str
    phrase: str | None
    label: str
    ids: set[int]

    @classmethod
    def parse(cls, domain: str, terms: list[str]) -> "ConceptSet":
        """`terms` are what followed one option."""
        text = " ".join(terms).strip()
        if _IDS.fullmatch(text):
            ids = re.findall(r"\d+", text)
            return cls(domain, None, " or ".join(ids), set(map(int, ids)))
        if not text:
            raise InputError(f"a {domain} is empty", "give a concept id, or words of its name")
        if len(terms) > 1:
            raise InputError(
                f"the {domain} {quoted(text)} may be one name or several",
                "put a name in quotes, and repeat the option for each further name",
            )
        return cls(domain, text, f'"{text}"', set())

    def __str__(self) -> str:
        return f"{self.domain} {self.label}"


def resolve(source: Source, sets: list[ConceptSet], *, with_descendants: bool) -> None:
    if named := [concepts for concepts in sets if concepts.phrase]:
        _match_names(source, named)
    if not with_descendants:
        source.note("Descendant concepts are not included, as asked.")
    elif source.has("concept_ancestor") and _add_descendants(source, sets):
        source.note("Descendant concepts are included, from `concept_ancestor`.")
    else:
        source.note("Descendant concepts are NOT included: `concept_ancestor` is absent or empty.")


def concept_names(source: Source, ids: Collection[int]) -> dict[int, str]:
    if not ids or not source.has("concept"):
        return {}
    return {concept: name for concept, name, _ in _concepts(source) if concept in ids}


def _concepts(source: Source) -> Iterator[tuple[int, str, str | None]]:
    with source.open("concept") as table:
        ids, names = Field(table, "concept_id"), Field(table, "concept_name")
        domains = Field(table, "domain_id", is_optional=True)
        # Athena's files have tabs between cells, and names with bare quotation marks.
        for line, row in table.rows(has_quoting=table.delimiter != "\t" or table.has_quoted_header):
            if (concept := ids.integer(line, row)) is not None:
                yield concept, names.text(row) or "", domains.text(row)


def _match_names(source: Source, sets: list[ConceptSet]) -> None:
    patterns = [
        (concepts, [re.compile(_word(word)) for word in phrase.casefold().split()])
        for concepts in sets
        if (phrase := concepts.phrase)
    ]
    for concept, name, domain in _concepts(source):
        for concepts, parts in patterns:
            is_in_domain = domain is None or concepts.domain in domain.lower()
            if is_in_domain and all(part.search(name.casefold()) for part in parts):
                concepts.ids.add(concept)
    for concepts in sets:
        if not concepts.ids:
            raise InputError(
                f"no name in the `concept` table matches the {concepts}",
                "try fewer words, another spelling or domain, or a concept id",
            )


def _word(word: str) -> str:
    """Match from a word's start, so "statin" misses nystatin, and "stage 1" misses stage 10."""
    return rf"(?<!\w){re.escape(word)}" + (r"(?!\d)" if word[-1].isdigit() else "")


def _add_descendants(source: Source, sets: list[ConceptSet]) -> bool:
    """Return whether the table has rows. It lists every generation, so one pass is enough."""
    descendants: dict[int | None, set[int]] = {i: set() for concepts in sets for i in concepts.ids}
    has_rows = False
    with source.open("concept_ancestor") as table:
        above, below = Field(table, "ancestor_concept_id"), Field(table, "descendant_concept_id")
        for line, row in table.rows():
            has_rows = True
            found = descendants.get(above.integer(line, row))
            if found is not None and (descendant := below.integer(line, row)):
                found.add(descendant)
    for concepts in sets:
        concepts.ids = concepts.ids.union(*(descendants[i] for i in concepts.ids))
    return has_rows
