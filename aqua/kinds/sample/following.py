"""Carrying a sample across changes, so that it stays what its layout would draw from scratch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import NET, NOW, Delta
from aqua.catalog.model import Facts, Synopsis, narrowed, widened
from aqua.kinds.base import Unfollowable
from aqua.kinds.sample import copies, joins, placing, strata, whole_keys
from aqua.kinds.sample.census import Census
from aqua.kinds.sample.drawing import draw, draw_unkeyed
from aqua.kinds.sample.layout import BOOST, BY_KEY, Layout
from aqua.kinds.sample.stored import ALIAS, Stored
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import GAIN
from aqua.warehouse.model import TableName

_NOTICEABLE = 0.002
_MOST_REPEATS = 0.25  # of the rows, beyond which they are better drawn with no key at all


class Follower:
    def __init__(
        self, warehouse: Warehouse, synopsis: Synopsis, facts: Mapping[TableName, Facts]
    ) -> None:
        """The facts are those after the changes."""
        self._warehouse, self._synopsis, self._facts = warehouse, synopsis, facts
        self._layout = layout = Layout.from_json(synopsis.layout)
        self._own = facts[synopsis.definition.table]
        self._stored = Stored(warehouse, synopsis.storage, layout)

    def follow(self, deltas: Mapping[TableName, Delta]) -> Synopsis:
        layout, definition = self._layout, self._synopsis.definition
        kept = joins.verified(layout.roles, self._facts)
        numbers = {role.number for role in kept}
        layout.lapsed += [role for role in layout.roles if role.number not in numbers]
        layout.roles = kept
        if delta := deltas.get(definition.table):
            self._follow_rows(delta)
        if tests := [
            test
            for role in layout.roles[1:]
            if role.table in deltas and (test := self._stored.is_rejoined(role, deltas[role.table]))
        ]:
            self._stored.rejoin(exp.or_(*tests))

        rows = self._warehouse.count(self._stored.table)
        is_over = rows > definition.room(self._own.version.rows)
        whole = sorted([*layout.roles, *layout.lapsed], key=lambda role: role.number)
        are_keys_back = len(joins.verified(whole, self._facts)) > len(layout.roles)
        repeats = dict(self._own.repeats).get(tuple(layout.key), 0)
        is_key_lost = (
            definition.kind not in BY_KEY and repeats > _MOST_REPEATS * self._own.version.rows
        )
        return replace(
            self._synopsis,
            rows=rows,
            layout=layout.to_json(),
            auxiliary=[layout.strata.storage] if layout.strata else [],
            is_untidy=is_over or layout.is_vague or placing.is_disordered(rows, layout.loose),
            is_worn=self._synopsis.is_worn or are_keys_back or is_key_lost,
        )

    def _follow_rows(self, delta: Delta) -> None:
        layout, is_by_key = self._layout, self._synopsis.definition.kind in BY_KEY
        loose = layout.loose
        if is_by_key and delta.change.added:
            self._follow_sizes(delta)
        elif not is_by_key:
            self._follow_bands(delta)
            strata.extend(delta, layout, self._own)
            if layout.strata:
                strata.follow(delta, layout, layout.strata, self._stored.table)
        is_regular = is_by_key or not layout.key or self._follow_key(delta)
        if layout.cap:
            self._follow_capped(delta)
        elif is_regular:
            self._add_and_remove(delta, delta.signed(1), delta.signed(-1))
        else:
            self._follow_shared_keys(delta)
        # The first row with a boost must show, and otherwise only a large part of the sample.
        if layout.loose - loose > _NOTICEABLE * layout.is_boosted * self._synopsis.rows:
            self._estimate_population()
        else:
            growth = self._own.version.rows / max(delta.before.version.rows, 1)
            layout.population = [round(rows * growth) for rows in layout.population]

    def _add_and_remove(self, delta: Delta, added: exp.Query, removed: exp.Query) -> None:
        earlier = {} if self._layout.key else copies.around(delta, self._layout)
        if delta.change.added:
            self._stored.add(self._draw(added, earlier.get(1)))
        if delta.change.removed:
            self._stored.remove(delta, self._draw(removed, earlier.get(-1)))

    def _follow_key(self, delta: Delta) -> bool:
        """Whether the key that rows are drawn by tells them all apart, before and after."""
        layout, key = self._layout, tuple(self._layout.key)
        was, is_key = (
            key in facts.keys and {*key} <= {*facts.never_null}
            for facts in (delta.before, self._own)
        )
        if not (is_key or {*key} <= layout.roles[0].columns.keys()):
            raise Unfollowable
        layout.unit = (
            key[0] if is_key and len(key) == 1 and key[0] in layout.roles[0].columns else None
        )
        return was and is_key

    def _follow_shared_keys(self, delta: Delta) -> None:
        """All the rows of a key that is shared, or was, or is NULL, are drawn anew."""
        warehouse, layout, key = self._warehouse, self._layout, self._layout.key
        is_odd = exp.or_(NOW > 1, NOW - NET > 1, *map(trees.is_null, map(trees.column, key)))
        counted = trees.source(delta.counted(key, delta.touched(key)), "counted")
        odd = warehouse.scratch(trees.select(map(trees.column, key), counted, where=[is_odd]))

        def among_odd(alias: str, names: Iterable[str]) -> exp.Expr:
            pairs = zip(key, names, strict=True)
            same = (
                delta.equal(k, trees.column(n, alias), trees.column(k, "odd")) for k, n in pairs
            )
            return trees.exists(trees.source(odd, "odd"), *same)

        def part(rows: exp.Table | exp.Query, test: exp.Expr) -> exp.Select:
            return trees.select([exp.Star()], trees.source(rows, "rows"), where=[test])

        stored = among_odd(ALIAS, (layout.roles[0].columns[name] for name in key))
        layout.loose += warehouse.change(trees.delete(self._stored.source, stored))
        rows = warehouse.scratch(part(warehouse.table(delta.table), among_odd("rows", key)))
        self._stored.add(warehouse.scratch(draw_unkeyed(warehouse, rows, layout)))
        others = (part(delta.signed(sign), among_odd("rows", key).not_()) for sign in (1, -1))
        self._add_and_remove(delta, *others)

    def _follow_sizes(self, delta: Delta) -> None:
        """A bound on the rows of any one key. Where counting would take a scan, it is loose."""
        warehouse, layout = self._warehouse, self._layout
        gains = delta.net(layout.key).having(GAIN > 0)
        is_quick = layout.key[0] in self._own.clustered and not delta.change.is_remote
        bound: exp.Expr
        if is_quick or delta.is_apart(layout.key):
            sizes, bound = delta.counted(layout.key, gains), NOW
        else:
            sizes, bound = gains, NET + layout.unit_rows
        most = trees.select([exp.Max(this=bound.copy())], trees.source(sizes, "sizes"))
        found = warehouse.query(most)[0][0] or 0
        layout.unit_rows = max(layout.unit_rows, found)
        if bound is NOW or delta.change.is_remote:
            layout.counted_rows = max(layout.counted_rows, found)

    def _follow_bands(self, delta: Delta) -> None:
        layout, added = self._layout, delta.extremes[0]
        reached = {
            name: start
            for name, start in layout.dormant.items()
            if name in added and not np.abs(added[name]).max() <= start
        }
        if reached and not layout.thresholds:
            ranges = delta.before.ranges.items()
            layout.bands = [(0, {n: one for n, one in ranges if delta.fields[n].family.numeric})]
        layout.thresholds |= reached
        layout.dormant = {n: start for n, start in layout.dormant.items() if n not in reached}
        if layout.thresholds and delta.change.added:
            census = Census(self._warehouse, self._own, [], layout.thresholds, delta.signed(1))
            bands = dict(layout.bands)
            for band, found in census.band_ranges().items():
                bands[band] = widened(bands.get(band, {}), found)
            layout.bands = sorted(bands.items())
        if delta.change.removed:
            layout.bands = [(at, narrowed(one, self._own.ranges)) for at, one in layout.bands]

    def _follow_capped(self, delta: Delta) -> None:
        """Each value that was drawn and has changed gets its rows chosen anew."""
        warehouse, layout = self._warehouse, self._layout
        drawn = self._draw(delta.change.rows, None)
        if not warehouse.count(drawn):
            return
        [name] = layout.key
        stored, touched = layout.roles[0].columns[name], trees.source(drawn, "touched")

        def is_touched(value: exp.Expr) -> exp.Expr:
            return trees.exists(touched, delta.equal(name, value, trees.column(stored, "touched")))

        in_sample = is_touched(trees.column(stored, ALIAS))
        if delta.change.removed:  # a row that the cap left out may have to take its place
            whole = trees.source(warehouse.table(delta.table), "whole")
            found = trees.select(
                [exp.Star()], whole, where=[is_touched(trees.column(name, "whole"))]
            )
            rows: exp.Query = whole_keys.unflagged(self._draw(found, None))
        else:
            kept = trees.select(
                map(trees.column, self._stored.drawn_names), self._stored.source, where=[in_sample]
            )
            rows = exp.union(kept, whole_keys.unflagged(drawn), distinct=False)
        chosen = warehouse.scratch(whole_keys.capped(warehouse, rows, layout))
        layout.loose += warehouse.change(trees.delete(self._stored.source, in_sample))
        self._stored.add(chosen)
        layout.capped = whole_keys.capped_values(warehouse, self._stored.table, layout)

    def _draw(self, rows: exp.Query, earlier: copies.Copies | None) -> exp.Table:
        warehouse = self._warehouse
        return warehouse.scratch(draw(warehouse, rows, self._layout, earlier))

    def _estimate_population(self) -> None:
        """It only guides the choice of a level."""
        layout = self._layout
        if not (layout.cap or layout.strata or layout.thresholds):
            layout.population = [self._own.version.rows]
            return
        boost = trees.column(BOOST)
        counted = trees.select([boost, trees.count()], self._stored.table, group_by=[boost])
        boosts, counts = self._warehouse.arrays(counted)
        rows = counts / np.minimum(layout.rate * np.exp2(boosts.astype(float)), 1)
        found: Sequence[float] = np.bincount(boosts, rows, len(layout.population)).tolist()
        layout.population = [*map(round, found)]
