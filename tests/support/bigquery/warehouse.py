"""A project's datasets, kept as the schemas of a DuckDB database, and the queries on them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import duckdb
import sqlglot
from sqlglot import exp

from support.bigquery import dialect, values
from support.bigquery.errors import invalid_query, not_found
from support.eunomia import comments, typed_tables

SETTINGS = {"autoinstall_known_extensions": False, "threads": 2}
# As All of Us has them.
OMOP_TYPES = {"integer": "bigint", "numeric": "double", "timestamp": "timestamptz"}
SIZES = {"BOOLEAN": 1, "NUMERIC": 16, "BIGNUMERIC": 32}
TABLES = """
SELECT table_name, 'TABLE', comment, sql FROM duckdb_tables() WHERE schema_name = $1
UNION ALL
SELECT view_name, 'VIEW', comment, sql FROM duckdb_views() WHERE schema_name = $1 AND NOT internal
ORDER BY 1
"""
COLUMNS = """
SELECT comment, is_nullable FROM duckdb_columns()
WHERE schema_name = ? AND table_name = ? ORDER BY column_index
"""


@dataclass
class Table:
    kind: str
    description: str | None
    sql: str


@dataclass
class Plan:
    """What a dry run learns. Tables, views and routines are pairs of a dataset and a name."""

    statement_type: str
    statements: list = field(default_factory=list)
    fields: list | None = None
    # With the columns that are read of each.
    tables: dict = field(default_factory=lambda: defaultdict(set))
    views: list = field(default_factory=list)
    routines: list = field(default_factory=list)


class Warehouse:
    def __init__(self, project, dataset):
        self.project = project
        self._duckdb = duckdb.connect(config=SETTINGS)
        self.sql(f"""SET TimeZone = 'UTC'; CREATE SCHEMA "{dataset}"; USE "{dataset}" """)

    def close(self):
        self._duckdb.close()

    def sql(self, text, parameters=None):
        return self._duckdb.execute(text, parameters).fetchall()

    def load_eunomia(self, dataset):
        for table, _, rows in typed_tables(self._duckdb, OMOP_TYPES):
            self.sql(f"CREATE TABLE {_quoted(dataset, table)} AS {rows}")
        self.sql(comments(dataset))

    def tables(self, project, dataset):
        schemas = self.sql("SELECT schema_name FROM duckdb_schemas() WHERE NOT internal")
        if project != self.project or (dataset,) not in schemas:
            raise not_found(f"Dataset {project}:{dataset}")
        return {name: Table(*about) for name, *about in self.sql(TABLES, [dataset])}

    def table(self, project, dataset, name):
        if table := self.tables(project, dataset).get(name):
            return table
        raise not_found(f"Table {project}:{dataset}.{name}")

    def fields(self, dataset, table):
        fields = self._fields(f"FROM {_quoted(dataset, table)}")
        about = self.sql(COLUMNS, [dataset, table])
        for column, (description, is_nullable) in zip(fields, about, strict=True):
            if description:
                column["description"] = description
            if not is_nullable and column["mode"] == "NULLABLE":
                column["mode"] = "REQUIRED"
        return fields

    def row_count(self, dataset, table):
        return self.sql(f"SELECT count(*) FROM {_quoted(dataset, table)}")[0][0]

    def size(self, dataset, table, columns=None):
        """The bytes that these columns, or all, are charged as."""
        sizes = ["0"]
        for column in self._fields(f"FROM {_quoted(dataset, table)}"):
            name, kind = _quoted(column["name"]), column["type"]
            if columns is not None and column["name"].lower() not in columns:
                continue
            if kind in ("STRING", "BYTES", "JSON", "RECORD") or column["mode"] == "REPEATED":
                sizes.append(f"coalesce(sum(2 + strlen(CAST({name} AS VARCHAR))), 0)")
            else:
                sizes.append(f"count({name}) * {SIZES.get(kind, 8)}")
        total = f"SELECT {' + '.join(sizes)}, count(*) FROM {_quoted(dataset, table)}"
        return self.sql(total)[0][0]

    def plan(self, query, payer):
        """Checks a `JobConfigurationQuery`, and evaluates none of it."""
        statements = dialect.parse(query["query"])
        plan = Plan(dialect.statement_type(statements[0]) if len(statements) == 1 else "SCRIPT")
        for statement in statements:
            dialect.bind(statement, query.get("queryParameters", []))
            self._resolve_tables(statement, query.get("defaultDataset"), payer, plan)
            self._resolve_routines(statement, payer, plan)
            plan.statements.append(dialect.to_duckdb(statement))
        if plan.statement_type == "SELECT":
            try:
                plan.fields = self._fields(plan.statements[0])
            except duckdb.Error as error:
                raise invalid_query(_reworded(error)) from None
        return plan

    def run(self, plan):
        try:
            if plan.fields is None:
                self.sql(";".join(plan.statements))
                return []
            (query,) = plan.statements
            # DuckDB needs another package to give Python a time with a zone.
            types = [str(kind).replace(" WITH TIME ZONE", "") for kind in self._types(query)]
            casts = [f"CAST(#{number} AS {kind})" for number, kind in enumerate(types, 1)]
            rows = self.sql(f"SELECT {', '.join(casts)} FROM ({query})")
        except duckdb.Error as error:
            raise invalid_query(_reworded(error)) from None
        if any(each["mode"] == "REPEATED" or "fields" in each for each in plan.fields):
            for row in rows:
                values.require_storable(row, plan.fields)
        return rows

    def _types(self, query):
        return self._duckdb.sql(query).types

    def _fields(self, query):
        result, seen, fields = self._duckdb.sql(query), Counter(), []
        for name, kind in zip(result.columns, result.types, strict=True):
            repeats = seen[name.lower()]
            seen[name.lower()] += 1
            fields.append(values.field(f"{name}_{repeats}" if repeats else name, kind))
        return fields

    def _resolve_tables(self, statement, default, payer, plan):
        for table in dialect.stored_tables(statement):
            if not isinstance(table.this, exp.Identifier):
                raise invalid_query(f"Table-valued function not found: {table.this.name}")
            # The default dataset's project is not that of a dataset which the query names.
            if table.db:
                project, dataset = table.catalog or payer, table.db
            elif default:
                project, dataset = default.get("projectId", payer), default["datasetId"]
            else:
                advice = "must be qualified with a dataset (e.g. dataset.table)."
                raise invalid_query(f'Table "{table.name}" {advice}')
            table.set("catalog", None)
            table.set("db", exp.to_identifier(dataset))
            # Otherwise sqlglot keeps the parts of `a.b.c` together.
            table.meta.pop("quoted_table", None)
            if not isinstance(table.find_ancestor(exp.Query, exp.Create), exp.Create):
                self._note_read(project, dataset, table, plan)

    def _note_read(self, project, dataset, node, plan):
        table = self.table(project, dataset, node.name)
        if table.kind == "VIEW":
            plan.views.append((dataset, node.name))
            view = sqlglot.parse_one(table.sql, read="duckdb").expression
            for inner in dialect.stored_tables(view):
                self._note_read(project, inner.db or dataset, inner, plan)
            return
        select = node.parent_select or node.root()
        read = plan.tables[dataset, node.name]
        if select.is_star:
            read |= {each["name"].lower() for each in self.fields(dataset, node.name)}
        read |= {name.name.lower() for name in select.find_all(exp.Identifier)}

    def _resolve_routines(self, statement, payer, plan):
        macros = "SELECT schema_name, function_name FROM duckdb_functions() WHERE NOT internal"
        for node, parts, arguments in dialect.routine_calls(statement):
            project, dataset, name = [payer, *parts][-3:]
            if project != self.project or (dataset, name) not in self.sql(macros):
                raise invalid_query(f"Function not found: {'.'.join(parts)}")
            plan.routines.append((dataset, name))
            call = exp.Anonymous(this=name, expressions=arguments)
            node.replace(exp.Dot(this=exp.to_identifier(dataset), expression=call))


def _quoted(*names):
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _reworded(error):
    """The commonest mistakes in the service's words, and the rest in DuckDB's."""
    message = str(error).splitlines()[0]
    for pattern, words in {
        r'Referenced column "(.*?)" (?:was )?not found': r"Unrecognized name: \1",
        r"Function with name \"?(\w+)\"? does not exist": r"Function not found: \1",
        r"Could not convert string ['\"](.*)['\"] to INT64": r"Bad int64 value: \1",
        r"Could not convert string ['\"](.*)['\"] to DOUBLE": r"Bad double value: \1",
    }.items():
        if found := re.search(pattern, message):
            return found.expand(words)
    return message.partition("Error: ")[2] or message
