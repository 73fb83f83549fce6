"""Covariances, null spaces and convergence, as the models that have them save them."""

from dataclasses import replace

import numpy as np

from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.basis import Basis, recoding_of
from glmkit.linalg.layout import Layout
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.likelihood import Convergence
from glmkit.results.satterthwaite import Moments, Satterthwaite
from glmkit.storage.record import Facts, Record, sparse_facts

LIMITS = ("no signal", "no noise", "separation")


def coefficient_facts(coefficients: Coefficients) -> Facts:
    robust, covariance = coefficients.robust, coefficients.covariance
    floor = covariance.floor and covariance_facts(covariance.floor)
    rule = coefficients.small_sample
    more: Facts = {"df": robust and robust.df and float(robust.df), "floor": floor, "moments": None}
    if isinstance(rule, Satterthwaite):
        more["moments"] = _moment_facts(rule.pooled)
    if robust and (robust.df or robust.repeats is not None or not robust.is_sandwich):
        more["since"] = 2
    return {
        "covariance": covariance_facts(covariance),
        "robust": robust and robust._asdict() | more,
        "aliased": _direction_facts(coefficients.aliasing),
        "separated": _direction_facts(coefficients.recession),
    }


def read_coefficients(record: Record, bare: Coefficients) -> Coefficients:
    """Estimates that were read, with what `coefficient_facts` says of them.

    A file whose robust errors have no `df` keeps the model's own, as it had when it was saved.
    """
    size, layout = len(bare.centred), bare.layout
    aliasing = record["aliased"].maybe(_read_directions, size)
    free = np.setdiff1d(np.arange(size), aliasing.columns if aliasing else [])
    recession = record["separated"].maybe(_read_directions, size)
    df = bare.df + size - len(free)
    plain = replace(bare, free=free, df=df, aliasing=aliasing, recession=recession)
    covariance, facts = read_covariance(record["covariance"], layout, size), record["robust"]
    if facts.value is None:
        return plain.with_covariance(covariance, None)
    floor = facts.get("floor").maybe(read_covariance, layout, size)
    rule = facts.get("moments").maybe(_read_moments, size)
    return plain.with_covariance(replace(covariance, floor=floor), _read_robust(facts), rule)


def _read_robust(record: Record) -> Robust:
    if (df := record.get("df").maybe(Record.number)) is not None and not df > 0:
        raise record["df"].wrong("above zero")
    flags = ("is_sandwich", "allows_dependence", "df_vary")
    return Robust(
        record["label"].text(),
        record["caveats"].texts(),
        df,
        repeats=record.get("repeats").maybe(Record.count),
        **{flag: record[flag].flag() for flag in flags if flag in record.value},
    )


def _moment_facts(rule: Satterthwaite) -> Facts:
    facts = {name: getattr(rule, name) for name in ("whitener", "mean", "signs", "clusters")}
    return facts | rule.parts[0]._asdict()


def _read_moments(record: Record, size: int) -> Satterthwaite:
    whitener, signs = record["whitener"].floats(None, size), record["signs"].floats(None)
    count = len(whitener)
    own, surplus = (record[name].floats(None, count, count) for name in ("own", "surplus"))
    moments = Moments(own, surplus, record["links"].floats(None, len(signs), count))
    mean, clusters = record["mean"].floats(count, count), record["clusters"].count(2)
    return Satterthwaite(whitener, mean, signs, clusters, [moments])


def read_convergence(record: Record) -> Convergence:
    """The inverse of its `_asdict`."""
    iterations = record.get("iterations").maybe(Record.count) or 0
    doubts = (bool(record.get(key).maybe(Record.flag)) for key in ("on_boundary", "many_peaks"))
    return Convergence(iterations, record["converged"].flag(), *doubts)


def covariance_facts(covariance: Covariance) -> Facts:
    facts: Facts = {"factor": covariance.factor, "signs": covariance.signs}
    if (basis := covariance.basis) is None:
        return facts | {"diagonal": covariance.diagonal}
    matrix = None if basis.recoded else sparse_facts(basis.matrix)
    return facts | {"blocks": {"diagonal": covariance.diagonal, "basis": matrix}, "since": 3}


def read_covariance(record: Record, layout: Layout, size: int) -> Covariance:
    factor = record["factor"].floats(None, size)
    signs = record["signs"].maybe(Record.floats, len(factor))
    blocks = record["blocks"] if "blocks" in record.value else record
    diagonal = blocks["diagonal"].floats(size)
    if "basis" in blocks.value:
        basis = _read_basis(blocks["basis"], layout, size)
        # A basis that stands beside the factor applies to that too.
        factor = basis.to_model(factor) if blocks is record else factor
        return Covariance(factor, diagonal, signs, basis=basis)
    # The diagonal part may lie only on the last coded part, which need not be what it was.
    start = layout.width - (layout.cells[-1] if layout.cells else 0)
    strays = (diagonal != 0) & (np.resize(layout.picks, size) < start)
    covariance = Covariance(factor, diagonal, signs)
    return covariance.written_out(strays) if strays.any() else covariance


def _read_basis(record: Record, layout: Layout, size: int) -> Basis:
    if record.value is not None:
        return Basis.of(record.sparse(size, size))
    if (recoding := recoding_of(layout)) is None:
        raise record.wrong("a matrix, since no wide factor has contrasts")
    return recoding.basis


def _direction_facts(space: NullSpace | None) -> Facts | None:
    return {"columns": space.columns, "directions": sparse_facts(space.basis)} if space else None


def _read_directions(record: Record, size: int) -> NullSpace:
    columns = record["columns"].positions(size)
    return NullSpace(columns, record["directions"].sparse(len(columns), size))
