"""Recognise a header row by the names that people give to each column."""

import re
from collections.abc import Sequence

# Best name first: `id, label, description` has its entity in `id` and its description in `description`.
SYNONYMS = {
    "head": "subject source from src subj h s entity1 node1 e1 start 头实体 主语 实体1",
    "relation": "predicate relationship rel pred property edge relationtype edgetype r p type label 关系 谓语",
    "tail": "object target to dst obj destination t o entity2 node2 e2 end 尾实体 宾语 实体2",
    "entity": "id node item key uri iri qid mid label candidate name 实体",
    "name": "entityname text title label names 名称",
    "description": "text desc descriptions definition gloss abstract summary comment 描述",
    "path": "image picture photo file filename imagepath imagefile images 图片",
    "type": "entitytype types class category typepath 类型",
    "attribute": "property predicate key field 属性",
    "value": "val literal object 值 属性值",
    "head mention": "subjectmention mention1 headtext headname",
    "tail mention": "objectmention mention2 tailtext tailname",
    "sentence": "text context 句子",
    "score": "confidence probability prob logit",
    "head type": "domain subjecttype sourcetype head subject",
    "tail type": "range objecttype targettype tail object",
}


def find_columns(cells: Sequence[object], columns: Sequence[str]) -> dict[str, int]:
    """The position of each of `columns` that `cells` name. The row is a header if it names them all."""
    words = [_plain(cell) for cell in cells]
    found: dict[str, int] = {}
    for column in columns:
        names = [_plain(column), *SYNONYMS.get(column, "").split()]
        spellings = [name + ending for name in names for ending in ("", "id", "entity", "label", "name")]
        for spelling in spellings:
            if spelling in words and words.index(spelling) not in found.values():
                found[column] = words.index(spelling)
                break
    return found


def _plain(cell: object) -> str:
    return re.sub(r"[\W_]", "", str(cell)).casefold()
