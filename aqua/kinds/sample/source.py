"""Putting a sample in the place of a block's tables.

    FROM sales JOIN stores USING (store) JOIN notes USING (note)
    FROM sample JOIN notes ON sample.t0_note = notes.note WHERE sample.found1

A table that is stored with the sampled rows disappears, and any other is joined as before. Where
one sampled unit can give several rows, the variance must be summed by unit.
"""

from functools import cache

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import Synopsis
from aqua.kinds.sample.drawing import doubled
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout, Role
from aqua.kinds.sample.partners import Partner, find_partners, samples_of
from aqua.rewriter import writing
from aqua.rewriter.block import Ref, as_ref, equated, refs
from aqua.rewriter.decline import Decline
from aqua.rewriter.distinct import counted_columns, tested
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import slot
from synopses.levels import LEVELS_PER_HALVING, Levels

SAMPLE = "sample"


class Source:
    def __init__(
        self, synopsis: Synopsis, layout: Layout, known: Knowledge, root: str, *, paired: bool
    ) -> None:
        """If `paired`, other samples stand in for their tables wherever they can."""
        self.synopsis, self.layout, self.known, self.root = synopsis, layout, known, root
        self.key, self.rows = (root, str(layout.unit)), known.rows(root)
        block, name = known.block, synopsis.definition.name
        self._equal = cache(known.equal_to)
        self._stored = self._match(layout)
        if lacking := self._lacking(root):
            raise Decline(f"{known.spoken(lacking)} is not stored in {name}")
        while gone := [
            alias for alias in self._stored if self._lacking(alias) or self._is_orphan(alias)
        ]:
            del self._stored[gone[0]]
        self.joined_back = [alias for alias in block.tables if alias not in self._stored]

        keys = self._equal(self.key) if layout.unit else set()
        if block.per and not keys.intersection(map(as_ref, block.per)):
            raise Decline(f"{name} does not hold all rows of each {known.spoken(refs(*block.per))}")
        counted = counted_columns(known)
        self.counts_values = any(counted) and not block.per
        if self.counts_values and not counted <= keys:
            spoken = known.spoken(filter(None, counted))
            raise Decline(f"COUNT(DISTINCT) needs a distinct sample or an hll of {spoken}")
        if layout.capped and not self.counts_values:
            raise Decline(f"{name} lacks rows of frequent values, so it can only count values")
        self.has_doubt = bool(layout.capped) and not self._reads_only_key()
        self.capped_values = slot(self._slot("capped"))
        self.partners: dict[str, Partner] = {}
        if paired and keys:
            joined = {ref for ref in keys if ref[0] in self.joined_back}
            for alias in block.optional.keys() & self.joined_back:
                joined |= {
                    own for at, own in known.ties(alias, block.optional[alias]) if at in keys
                }
            partners = find_partners(known, synopsis.definition.seed, keys, joined)
            self.partners = {partner.alias: partner for partner in partners}
        # A boosted row's key need not be in a partner.
        self.is_boosted = layout.is_boosted and not (self.partners or self.counts_values)
        self.bands = dict(layout.bands) if self.is_boosted else {0: {}}
        self.names = [name, *(one.synopsis.definition.name for one in self.partners.values())]

        self.unit_rows = layout.unit_rows * self._fan_out()  # the most that one unit can give
        self.unit: exp.Expr | None = None
        if layout.unit and (self.unit_rows > 1 or block.per or self.counts_values):
            self.unit = self.rewrite(
                next((k for k in block.per if as_ref(k) in keys), trees.column(layout.unit, root))
            )
        elif self.unit_rows > 1:
            self.unit = known.warehouse.row_id(SAMPLE)

        sample = trees.source(known.warehouse.own(synopsis.storage), SAMPLE)
        others = writing.joined(block, self.joined_back, self.relation)
        self.tables = [sample, *(self.rewrite(item) for item in others)]
        self.weight, self.conditions = self._level()
        self.conditions += [self.rewrite(one) for one in block.conditions if not self._repeats(one)]
        inner = (role for alias, role in self._stored.items() if alias not in block.optional)
        self.conditions += [trees.column(role.flag, SAMPLE) for role in inner if role.flag]

    @property
    def scanned(self) -> list[str]:
        """The tables that are still read whole."""
        read = *self.joined_back, *self.known.in_subqueries
        return [alias for alias in read if alias not in self.partners]

    def slots(self, rate: float) -> dict[str, exp.Expr]:
        """For the smallest level with at least this rate."""
        levels = Levels(self.layout.rate, ())
        level = levels.reaching(rate)
        return {
            self._slot("level"): trees.integer(level),
            self._slot("weight"): trees.real(1 / levels.rate(level)),
            self._slot("capped"): trees.integer(self.layout.capped_at(level)),
        } | {alias: trees.integer(one.level(rate)) for alias, one in self.partners.items()}

    def _reads_only_key(self) -> bool:
        """Then any one row stands for all that have its value."""
        block = self.known.block
        read = refs(*tested(block)) if self.known.field(self.key).has_spellings else set()
        return not any(ref[0] == self.root for ref in read | (block.used - {self.key}))

    def _slot(self, name: str) -> str:
        return f"{name} of {self.synopsis.storage}"

    def _level(self) -> tuple[exp.Expr, list[exp.Expr]]:
        """A row's weight in the level that is read, and the conditions for being in it."""
        level, boost = trees.column(LEVEL, SAMPLE), trees.column(BOOST, SAMPLE)
        least, weight = slot(self._slot("level")), slot(self._slot("weight"))
        conditions: list[exp.Expr] = [level >= least]
        if self.is_boosted:
            weight = trees.call("greatest", weight / doubled(boost), trees.real(1))
        elif self.layout.is_boosted:
            conditions.append(level - LEVELS_PER_HALVING * exp.cast(boost, "INT") >= least)
        return weight, conditions

    def relation(self, alias: str) -> exp.Table | exp.Select:
        if alias in self.partners:
            return self.partners[alias].rows(self.known, self.key)
        return self.known.table(alias)

    def rewrite(self, tree: exp.Expr) -> exp.Expr:
        return trees.rewritten(tree, lambda node: self._value(as_ref(node)))

    def stored_form(self, tree: exp.Expr) -> exp.Expr | None:
        """For a column that is stored, or equals one that is."""
        ref = as_ref(tree)
        equals = sorted(self._equal(ref)) if ref else []
        return next(filter(None, map(self._value, equals)), None)

    def _value(self, ref: Ref | None) -> exp.Expr | None:
        if ref is None or (role := self._stored.get(ref[0])) is None:
            return None
        value = trees.column(role.columns[ref[1]], SAMPLE)
        if (
            ref[0] in self.known.block.optional
            and role.flag
            and role.link
            and ref[1] in role.link.key
        ):
            return exp.case().when(trees.column(role.flag, SAMPLE), value)  # the parent's column
        return value

    def _lacking(self, alias: str) -> set[Ref]:
        needed = refs(*self.known.block.expressions)
        return {
            ref for ref in needed if ref[0] == alias and ref[1] not in self._stored[alias].columns
        }

    def _is_orphan(self, alias: str) -> bool:
        """Whether it was matched through a left join that is no longer the stored one."""
        parent = self._parents.get(alias)
        return parent in self.known.block.optional and parent not in self._stored

    def _match(self, layout: Layout) -> dict[str, Role]:
        """The block's tables that play a role of the sample, by alias."""
        aliases = {0: self.root}
        self._parents: dict[str, str] = {}
        roles = {role.number: role for role in layout.roles}
        for role in layout.roles[1:]:
            parent = aliases.get(role.parent)
            for alias, table in self.known.block.tables.items():
                free = alias not in aliases.values() and role.number not in aliases
                if (
                    parent
                    and free
                    and table == role.table
                    and self._plays(alias, role, parent, roles[role.parent])
                ):
                    aliases[role.number], self._parents[alias] = alias, parent
        return {alias: roles[number] for number, alias in aliases.items()}

    def _plays(self, alias: str, role: Role, parent: str, above: Role) -> bool:
        assert role.link is not None
        optional = self.known.block.optional
        pairs = {
            ((parent, c), (alias, key))
            for c, key in zip(role.link.columns, role.link.key, strict=True)
        }
        # A parent's key is stored as the column that joins to it, which is there with no parent.
        if parent in optional and above.link and {*above.link.key} & {*role.link.columns}:
            return False
        if (tests := optional.get(alias)) is None:
            return all(key in self._equal(column) for column, key in pairs)
        return len(tests) == len(pairs) and set(self.known.ties(alias, tests)) == pairs

    def _repeats(self, condition: exp.Expr) -> bool:
        """Whether a condition only repeats a stored join."""
        pair = equated(condition)
        if pair is None or pair[0] == pair[1]:
            return False
        if all(ref[0] in self.known.block.optional or ref[0] == self.root for ref in pair):
            return False  # then no flag says that the join found a row
        left, right = map(self._value, pair)
        return left is not None and left == right

    def _fan_out(self) -> int:
        """The most rows that the joins can make of one sampled row."""
        fixed, open_, product = set(self._stored), list(self.joined_back), 1
        while open_:
            tied = {alias: self._tied(alias, fixed) for alias in open_}
            alias = next((one for one in open_ if self.known.is_key(one, tied[one])), None)
            if alias is None:
                alias = max(open_, key=lambda one: bool(tied[one]))
                product *= max(self._most_rows(alias, tied[alias]), 1)
            fixed.add(alias)
            open_.remove(alias)
        return product

    def _most_rows(self, alias: str, columns: set[str]) -> int:
        if self.known.is_small(alias):
            return self.known.most_rows(alias, columns)
        for _, layout in samples_of(self.known, alias):
            if layout.unit in columns:
                return layout.unit_rows
        names = [self.known.tables[one].name for one in (alias, self.root)]
        raise Decline("{} has no known limit on its rows for each of {}".format(*names))

    def _tied(self, alias: str, others: set[str]) -> set[str]:
        """The table's columns that equal a column of one of the others."""
        ties = self.known.ties(alias, self.known.block.optional.get(alias, []))
        return {own for (other, _), (_, own) in ties if other in others} | {
            name
            for _, (_, name) in self.known.ties(alias, self.known.block.conditions)
            if any(other in others for other, _ in self._equal((alias, name)))
        }
