"""An RDF graph as our tables. Links between resources are the triples, and the rest is side information."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.files import open_bytes, uncompressed
from mmkg_datasets.hierarchy import DEEPEST

RDF, RDFS = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://www.w3.org/2000/01/rdf-schema#"
OWL, XSD = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/2001/XMLSchema#"
SKOS, FOAF = "http://www.w3.org/2004/02/skos/core#", "http://xmlns.com/foaf/0.1/"
DBO, WIKIDATA = "http://dbpedia.org/ontology/", "http://www.wikidata.org/prop/direct/"
SCHEMA_ORG, DUBLIN_CORE = (
    ("http://schema.org/", "https://schema.org/"),
    ("http://purl.org/dc/terms/", "http://purl.org/dc/elements/1.1/"),
)
_PREDICATES = {
    "names": [
        RDFS + "label",
        SKOS + "prefLabel",
        FOAF + "name",
        *(s + "name" for s in SCHEMA_ORG),
        *(s + "title" for s in DUBLIN_CORE),
    ],
    "descriptions": [
        RDFS + "comment",
        SKOS + "definition",
        DBO + "abstract",
        *(s + "description" for s in SCHEMA_ORG + DUBLIN_CORE),
    ],
    "images": [
        FOAF + "depiction",
        FOAF + "img",
        DBO + "thumbnail",
        WIKIDATA + "P18",
        *(s + "image" for s in SCHEMA_ORG),
    ],
    "types": [RDF + "type"],
    "parents": [RDFS + "subClassOf"],
}
ROLES = {predicate: role for role, predicates in _PREDICATES.items() for predicate in predicates}
_LINKS = (
    OWL + "sameAs",
    OWL + "differentFrom",
    RDFS + "seeAlso",
    RDFS + "member",
    RDF + "first",
    RDF + "rest",
    RDF + "_",
)
_NUMBER = re.compile(re.escape(XSD) + r"(decimal|double|float|\w*[iI]nt(eger)?|\w*[lL]ong|\w*[sS]hort|\w*[bB]yte)")
LABEL_PREFIX = "urn:mmkg:"  # of a plain label that had to be written as an IRI
_MADE_UP = re.compile("[0-9a-f]{24,32}")  # the parser's random names for anonymous nodes

Rows = list[tuple[str, ...]]


def local_name(iri: str) -> str:
    return re.split("[/#:]", iri.rstrip("/#"))[-1]


def read_rdf(files: Mapping[Path, str], language: str | None, notices: list[str]) -> dict[str, Any]:
    """The keywords of `Graph`. `files` says for each whether its links are `triples`, `valid` or `test`."""
    found: dict[str, Rows] = defaultdict(list)
    texts: dict[str, Rows] = defaultdict(list)
    for number, (path, part) in enumerate(files.items()):
        for subject, predicate, value, literal in _statements(path, f"{number}." * (len(files) > 1)):
            role = ROLES.get(predicate)
            if role == "images":
                found["images"].append((subject, _picture(path, value)))
            elif literal is not None and _NUMBER.fullmatch(literal.datatype.value) and not role:
                found["numeric_attributes"].append((subject, predicate, value))
            elif literal is not None:
                kind = role if role in ("names", "descriptions") else "attributes"
                texts[kind].append((subject, predicate, (literal.language or "").lower(), value))
            elif role in ("types", "parents"):
                found[role].append((subject, value))
            elif predicate.startswith((RDF, RDFS, OWL)) and not predicate.startswith(_LINKS):
                found["ontology"].append((predicate,))
            else:
                found[part].append((subject, predicate, value))
    if ontology := found.pop("ontology", None):
        kinds = examples(sorted({local_name(predicate) for (predicate,) in ontology}))
        notices.append(f"RDF: left out {counted(len(ontology), 'statement')} of the ontology ({kinds}).")
    pictures = found.pop("images", [])
    found["images"] = [(entity, file) for entity, file in pictures if file]
    if elsewhere := len(pictures) - len(found["images"]):
        notices.append(f"RDF: left out {counted(elsewhere, 'depiction')} with no local file. Nothing is downloaded.")
    found["types"] = _type_paths(found["types"], found.pop("parents", []))
    found |= _in_one_language(texts, language, notices)
    linked = {end for part in files.values() for row in found[part] for end in row[::2]}
    for kind in sorted(found.keys() - files.values()):  # classes and properties have labels too
        if strangers := sorted({row[0] for row in found[kind]} - linked):
            notices.append(
                f"{kind}: left out {counted(len(strangers), 'resource')} in no triple ({examples(strangers)})."
            )
        found[kind] = [row for row in found[kind] if row[0] in linked]
    return {kind: rows for kind, rows in found.items() if rows}


def _statements(path: Path, scope: str) -> Iterator[tuple[str, str, str, Any]]:
    """Subject, predicate, object and, if that is one, the literal. No label depends on where the file is."""
    import pyoxigraph as rdf

    folder, anonymous = path.absolute().parent.as_uri().rstrip("/") + "/", {}  # type: ignore[var-annotated]

    def label(term: Any) -> str:
        if isinstance(term, rdf.BlankNode):
            made_up = _MADE_UP.fullmatch(term.value)
            return f"_:{scope}" + (anonymous.setdefault(term.value, f"#{len(anonymous)}") if made_up else term.value)
        if isinstance(term, rdf.Triple):
            return f"<<({term})>>"
        if not isinstance(term, rdf.Literal) and term.value.startswith(LABEL_PREFIX):
            return unquote(term.value.removeprefix(LABEL_PREFIX))
        return term.value if isinstance(term, rdf.Literal) else term.value.removeprefix(folder)

    try:
        with open_bytes(path) as file:
            file.seek(3 * (file.read(3) == b"\xef\xbb\xbf"))
            suffix = uncompressed(path).suffix[1:]
            if suffix == "owl":  # the name is used for both syntaxes
                suffix = "rdf" if file.peek(200).lstrip().startswith((b"<?", b"<rdf", b"<!")) else "ttl"
            for quad in rdf.parse(file, rdf.RdfFormat.from_extension(suffix), base_iri=folder):
                value = quad.object
                yield (
                    label(quad.subject),
                    label(quad.predicate),
                    label(value),
                    value if isinstance(value, rdf.Literal) else None,
                )
    except (SyntaxError, OSError, EOFError) as error:
        raise InputError(f"{path} cannot be read as RDF: {getattr(error, 'strerror', None) or error}") from None


def _picture(source: Path, address: str) -> str:
    """The file's path; empty if it is none on this machine."""
    parts = urlsplit(address)
    file = source.absolute().parent / url2pathname(parts.path)
    return str(file) if parts.scheme in ("", "file") and parts.netloc in ("", "localhost") and file.is_file() else ""


def _in_one_language(texts: Mapping[str, Rows], wanted: str | None, notices: list[str]) -> dict[str, Rows]:
    """For each subject and predicate, the texts in the language, or else those with none."""
    counts = Counter(tag.partition("-")[0] for rows in texts.values() for _, _, tag, _ in rows if tag)
    language = (wanted or ("en" if "en" in counts else max(sorted(counts), key=counts.__getitem__, default=""))).lower()
    if wanted and language.partition("-")[0] not in counts:
        raise InputError(
            f"No text is in the language {wanted!r}. The graph has {examples(sorted(counts), 20) or 'no tags'}."
        )
    found: dict[str, Rows] = {}
    others = 0
    for kind, rows in texts.items():
        own = [row for row in rows if f"{row[2]}-".startswith(f"{language}-")]
        covered = {row[:2] for row in own}
        own += [row for row in rows if not row[2] and row[:2] not in covered]
        others += len(rows) - len(own)
        found[kind] = [(s, p, text) if kind == "attributes" else (s, text) for s, p, _, text in own if text.strip()]
    if others:
        notices.append(f"RDF: read the texts in {language!r}, and left out {others:,} in others. --language chooses.")
    return found


def _type_paths(types: Rows, parents: Rows) -> Rows:
    """A class's path goes through its first parent. Its other ancestors have paths of their own."""

    def is_telling(name: str) -> bool:
        return not name.startswith((RDF, RDFS, OWL, "_:"))

    above = defaultdict(list)
    for child, parent in sorted(parents):
        if is_telling(parent) and parent != child:
            above[child].append(parent)

    def paths(start: str) -> list[str]:
        found, seen, waiting = [], set(), [start]
        while waiting:
            if (name := waiting.pop()) not in seen:
                chain = [name]
                while len(chain) <= DEEPEST and (more := [one for one in above[chain[-1]] if one not in chain]):
                    chain.append(more[0])
                    waiting += more[1:]
                seen.update(chain)
                found.append("/".join(map(local_name, reversed(chain))))
        return found

    paths_of = {name: paths(name) for name in {name for _, name in types} if is_telling(name)}
    return [(entity, path) for entity, name in types for path in paths_of.get(name, ())]
