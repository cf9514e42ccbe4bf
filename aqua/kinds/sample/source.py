"""Putting a sample in the place of a block's tables.

    FROM sales JOIN stores USING (store) JOIN notes USING (note)
    FROM sample JOIN notes ON sample.t0_note = notes.note WHERE sample.found1

A table that is stored with the sampled rows disappears. Any other is joined as before, provided
that it has one row at most for each sampled row: the variance counts on that.
"""

from sqlglot import exp

from aqua import trees
from aqua.catalog.links import comparable
from aqua.catalog.model import Synopsis
from aqua.kinds.sample.layout import Layout, Role
from aqua.rewriter.block import Ref, as_ref, equated, refs
from aqua.rewriter.decline import Decline
from aqua.rewriter.knowledge import Knowledge

SAMPLE = "sample"


class Source:
    def __init__(self, synopsis: Synopsis, layout: Layout, known: Knowledge, root: str) -> None:
        self._known = known
        block = known.block
        self._equal = _equal_columns(known)
        needed = refs(*block.expressions)
        roles = self._match(layout, root)
        lacking = {ref for ref in needed if ref[0] in roles and ref[1] not in roles[ref[0]].columns}
        if own := {ref for ref in lacking if ref[0] == root}:
            raise Decline(f"{known.spoken(own)} is not stored in {synopsis.definition.name}")
        self._stored = {
            a: role for a, role in roles.items() if a not in {ref[0] for ref in lacking}
        }
        self.joined_back = [alias for alias in block.tables if alias not in self._stored]
        self._require_many_to_one(root)

        warehouse = known.warehouse
        self.tables = [trees.source(warehouse.own(synopsis.storage), SAMPLE)]
        self.tables += [trees.source(warehouse.table(block.tables[a]), a) for a in self.joined_back]
        self.conditions = [
            self.rewrite(test) for test in block.conditions if not self._is_stored(test)
        ]
        self.conditions += [trees.column(r.flag, SAMPLE) for r in self._stored.values() if r.flag]

    def rewrite(self, tree: exp.Expr) -> exp.Expr:
        def stored(node: exp.Expr) -> exp.Expr | None:
            name = self._stored_name(as_ref(node))
            return trees.column(name, SAMPLE) if name else None

        return trees.rewritten(tree, stored)

    def _stored_name(self, ref: Ref | None) -> str | None:
        return self._stored[ref[0]].columns[ref[1]] if ref and ref[0] in self._stored else None

    def _match(self, layout: Layout, root: str) -> dict[str, Role]:
        """The block's tables that play a role of the sample, by alias."""
        aliases = {0: root}
        for role in layout.roles[1:]:
            assert role.link is not None
            pairs = list(zip(role.link.columns, role.link.key, strict=True))
            for alias, table in self._known.block.tables.items():
                free = role.parent in aliases and alias not in aliases.values()
                if free and table == role.table and role.number not in aliases:
                    parent = aliases[role.parent]
                    if all((alias, key) in self._equal.get((parent, c), ()) for c, key in pairs):
                        aliases[role.number] = alias
        return {aliases[role.number]: role for role in layout.roles if role.number in aliases}

    def _is_stored(self, condition: exp.Expr) -> bool:
        """Whether a condition only repeats a stored join."""
        pair = equated(condition)
        if pair is None or pair[0] == pair[1]:
            return False
        left, right = map(self._stored_name, pair)
        return left is not None and left == right

    def _require_many_to_one(self, root: str) -> None:
        fixed, open_ = set(self._stored), list(self.joined_back)
        while open_:
            found = [
                alias for alias in open_ if self._known.is_key(alias, self._tied(alias, fixed))
            ]
            if not found:
                names = [self._known.block.tables[alias].name for alias in (open_[0], root)]
                raise Decline(
                    "{} is not known to have one row at most for each of {}".format(*names)
                )
            fixed.update(found)
            open_ = [alias for alias in open_ if alias not in fixed]

    def _tied(self, alias: str, others: set[str]) -> set[str]:
        """The table's columns that equal a column of one of the others."""
        return {
            name
            for (owner, name), equals in self._equal.items()
            if owner == alias and any(other in others for other, _ in equals)
        }


def _equal_columns(known: Knowledge) -> dict[Ref, set[Ref]]:
    """For each column, all that the conditions make equal to it, directly or not."""
    classes: dict[Ref, set[Ref]] = {}
    for condition in known.block.conditions:
        pair = equated(condition)
        if pair and comparable(*map(known.field, pair)):
            merged = set(pair).union(*(classes.get(ref, ()) for ref in pair))
            classes.update(dict.fromkeys(merged, merged))
    return classes
