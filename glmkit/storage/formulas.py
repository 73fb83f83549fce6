"""A formula as its expressions and terms. Its text alone would round numbers to 15 digits."""

from glmkit.formula.panel_terms import PanelTerms, panel_terms_in
from glmkit.formula.syntax import MAX_NESTING, Call, Name, Node, Number, Text, walk
from glmkit.formula.terms import Term, Terms, joined
from glmkit.storage.record import Facts, Record
from glmkit.storage.smooths import read_smoother, smoother_facts


def expression_facts(expression: Node) -> list[list[object]]:
    """Flat, with each call before its arguments, since a sum may nest thousands deep."""
    return [_token(node) for node in walk(expression)]


def _token(node: Node) -> list[object]:
    if isinstance(node, Call):
        return ["call", node.function, node.keywords]
    if isinstance(node, Number):
        return ["integer" if node.integer else "number", float(node.value)]
    return ["name", node.name] if isinstance(node, Name) else ["text", node.value]


def read_expression(record: Record) -> Node:
    waiting: list[Node] = []
    for token in reversed(record.each()):
        match token.value:
            case ["name", str(name)]:
                waiting.append(Name(name))
            case ["text", str(text)]:
                waiting.append(Text(text))
            case ["number" | "integer" as kind, float(value) | int(value)]:
                waiting.append(Number(float(value), kind == "integer"))
            case ["call", str(function), list(keywords)] if len(keywords) <= len(waiting):
                names = tuple(keyword.maybe(Record.text) for keyword in token.each()[2].each())
                call = Call(function, tuple(waiting.pop() for _ in names), names)
                if call.depth > 2 * MAX_NESTING:
                    raise record.wrong("nested less deeply")
                waiting.append(call)
            case _:
                raise token.wrong("a name, number, text or call")
    if len(waiting) != 1:
        raise record.wrong("one expression")
    return waiting[0]


def terms_facts(terms: Terms) -> Facts:
    if isinstance(terms, PanelTerms):
        return {"panel": expression_facts(terms.sides.tree), "since": 2}
    if terms.split:
        parts = [{"name": name, **terms_facts(part)} for name, part in terms.split]
        return {"parts": parts, "since": 2}
    return {
        "text": terms.text,
        "expanded": terms.expanded,
        "response": None if terms.response is None else expression_facts(terms.response),
        "variables": [expression_facts(variable) for variable in terms.variables],
        "labels": terms.labels,
        "terms": list(map(_term_facts, terms.terms)),
        "intercept": terms.intercept,
        "offsets": [expression_facts(offset) for offset in terms.offsets],
    } | ({"bars": list(map(expression_facts, terms.bars))} if terms.bars else {})


def _term_facts(term: Term) -> Facts:
    facts: Facts = {"label": term.label, "variables": term.variables, "contrasted": term.contrasted}
    if term.smoother:
        call = expression_facts(term.smoother.call.node)
        facts["smooth"] = {"call": call, **smoother_facts(term.smoother), "since": 3}
    return facts


def read_terms(record: Record) -> Terms:
    if tree := record.get("panel").maybe(read_expression):
        return panel_terms_in(tree)
    if record.get("parts").value is None:
        return _read_part(record)
    return joined({part["name"].text(): _read_part(part) for part in record["parts"].each()})


def _read_part(record: Record) -> Terms:
    variables = tuple(map(read_expression, record["variables"].each()))
    return Terms(
        text=record["text"].text(),
        expanded=record["expanded"].text(),
        response=record["response"].maybe(read_expression),
        variables=variables,
        labels=record["labels"].texts(len(variables)),
        terms=tuple(_read_term(term, len(variables)) for term in record["terms"].each()),
        intercept=record["intercept"].flag(),
        offsets=tuple(map(read_expression, record["offsets"].each())),
        bars=tuple(map(read_expression, record.get("bars").maybe(Record.each) or ())),
    )


def _read_term(record: Record, count: int) -> Term:
    variables = tuple(at.count(below=count) for at in record["variables"].each())
    smoother = record.get("smooth").maybe(lambda r: read_smoother(r, read_expression(r["call"])))
    if not variables or (not smoother and list(variables) != sorted(set(variables))):
        raise record["variables"].wrong("ascending positions")
    contrasted = tuple(flag.flag() for flag in record["contrasted"].each(len(variables)))
    return Term(record["label"].text(), variables, contrasted, smoother=smoother)
