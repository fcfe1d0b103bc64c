"""GoogleSQL as DuckDB's SQL, mended where sqlglot alone would change a type or a result."""

import itertools

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from support.bigquery.errors import invalid_query, require

# DuckDB has 38 digits in all, where BIGNUMERIC has 38 on each side of the point.
DECIMALS = {
    exp.DataType.Type.DECIMAL: "DECIMAL(38, 9)",
    exp.DataType.Type.BIGDECIMAL: "DECIMAL(38, 18)",
}
STATEMENT_TYPES = {exp.TruncateTable: "TRUNCATE_TABLE", exp.Export: "EXPORT_DATA"}


def parse(sql):
    try:
        statements = sqlglot.parse(sql, read="bigquery")
    except SqlglotError as error:
        for found in getattr(error, "errors", []):
            at = f"[{found['line']}:{found['col']}]"
            raise invalid_query(
                f'Syntax error: Unexpected "{found["highlight"]}" at {at}'
            ) from None
        raise invalid_query(f"Syntax error: {error}") from None
    statements = [each for each in statements if each and not isinstance(each, exp.Semicolon)]
    if not statements or any(isinstance(each, exp.Condition | exp.Alias) for each in statements):
        raise invalid_query("Syntax error: Expected a statement at [1:1]")
    return statements


def statement_type(statement):
    if isinstance(statement, exp.Query):
        return "SELECT"
    if isinstance(statement, exp.Create | exp.Drop | exp.Alter):
        name = f"{statement.key}_{statement.args['kind']}".upper()
        return name + "_AS_SELECT" * (name == "CREATE_TABLE" and bool(statement.expression))
    return STATEMENT_TYPES.get(type(statement), statement.key.upper())


def stored_tables(statement):
    """The tables that it names, without those that a `WITH` around them defines."""

    def is_defined(table):
        inner = table
        while outer := inner.parent:
            if isinstance(outer, exp.With):
                seen = outer.expressions[: None if outer.recursive else inner.index]
            else:
                seen = [] if isinstance(inner, exp.With) else getattr(outer, "ctes", [])
            if table.name.lower() in (each.alias.lower() for each in seen):
                return True
            inner = outer
        return False

    return [table for table in statement.find_all(exp.Table) if table.db or not is_defined(table)]


def routine_calls(statement):
    """Each call of a function in a dataset: its node, the parts of its name, and its arguments."""
    for call in list(statement.find_all(exp.Anonymous)):
        node, parts = call, call.name.split(".")
        if isinstance(call.parent, exp.Dot) and call.arg_key == "expression":
            node = call.parent
            before = node.this.find_all(exp.Identifier, bfs=False)
            parts = [part for name in before for part in name.name.split(".")] + parts
        if len(parts) > 1:
            yield node, parts, call.expressions


def bind(statement, parameters):
    """Puts named parameters of simple types in their places."""
    given = {}
    for parameter in parameters:
        kind = parameter["parameterType"]["type"]
        is_served = "name" in parameter and kind not in ("ARRAY", "STRUCT", "RANGE")
        require(is_served, "the mock serves only named parameters of simple types")
        value = exp.convert(parameter.get("parameterValue", {}).get("value"))
        given[parameter["name"].lower()] = exp.cast(value, kind, dialect="bigquery")
    for node in list(statement.find_all(exp.Parameter)):
        if node.name.lower() not in given:
            raise invalid_query(f"Query parameter '{node.name}' not found")
        node.replace(given[node.name.lower()].copy())


def to_duckdb(statement):
    statement = statement.copy()
    if isinstance(statement, exp.Query):
        _name_columns(statement)
    # Children first, so that a replacement holds what was already mended.
    for node in reversed(list(statement.dfs())):
        if (mended := _mended(node)) is not None:
            node.replace(mended)
    try:
        return statement.sql("duckdb", identify=True, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise invalid_query(f"The mock cannot translate this: {error}") from None


def _name_columns(query):
    numbers = itertools.count()
    for column in list(query.selects):
        if not isinstance(column.unnest(), exp.Alias | exp.Column | exp.Star | exp.Dot) or (
            isinstance(column, exp.Dot) and isinstance(column.expression, exp.Func)
        ):
            column.replace(exp.alias_(column.copy(), f"f{next(numbers)}_"))


def _mended(node):
    match node:
        case exp.DataType() if node.this in DECIMALS:
            return exp.DataType.build(DECIMALS[node.this], dialect="duckdb")
        case exp.Literal() if node.is_number and not node.is_int:
            return exp.cast(node, "DOUBLE")
        case exp.DateAdd() | exp.DateSub() | exp.DateTrunc():
            return exp.cast(node, "DATE")
        case exp.Div():
            failure = exp.Anonymous(this="error", expressions=[exp.convert("division by zero")])
            divisor = node.expression
            node.set("expression", exp.case().when(divisor.eq(0), failure).else_(divisor))
    return None
