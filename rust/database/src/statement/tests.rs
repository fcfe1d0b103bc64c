use heartwood_protocol::database::Nature::{self, *};
use heartwood_protocol::database::ValueType;

use super::*;

const POSTGRES: &str = "postgresql://h/omop?schema=cdm";
const BIGQUERY: &str = "bigquery://cdr-prod/cdm";

fn field(name: &str) -> Field {
    let (name, declared) = (name.to_owned(), "bigint".to_owned());
    Field { name, declared, value_type: Some(ValueType::Int64), is_array: false, description: None }
}

fn judge(address: &str, sql: &str) -> Result<Statement, String> {
    let table = |(name, columns): (&str, &str)| SourceTable {
        schema: "cdm".to_owned(),
        name: name.to_owned(),
        fields: columns.split(' ').map(field).collect(),
        participant: columns.split(' ').position(|it| it == "person_id"),
        is_one_each: name == "person",
        is_reference: name == "concept",
        ..SourceTable::default()
    };
    let tables = [
        ("person", "person_id sex name"),
        ("visit", "visit_id person_id day code"),
        ("concept", "code label"),
    ];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(Statement::judge(sql, (&address.parse().unwrap(), None), &tables.map(table)))
}

#[test]
fn a_select_on_the_source_is_accepted_however_it_is_spelled() {
    let both = [
        "\u{feff}select * from person;\r\n-- done",
        "WITH a AS (SELECT 1 AS n FROM cdm.person), b AS (SELECT * FROM a) SELECT COUNT(*) FROM b",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r, person) SELECT * FROM r",
        "SELECT CAST(sex AS NUMERIC(5, 2)), 'a;b -- c' FROM person /* why */ WHERE sex IN (1, 2)",
    ];
    let own = [
        (
            POSTGRES,
            "SELECT sex::text, (ARRAY[1])[1], p.name[1] FROM omop.CDM.\"person\" p, generate_series(1, 2)",
        ),
        (
            BIGQUERY,
            "SELECT SAFE.LOG(sex), r'\\d', 'Crohn\\'s' FROM `cdr-prod.cdm.person`, UNNEST([1]) # x",
        ),
        (BIGQUERY, "SELECT APPROX_QUANTILES(sex, 2)[OFFSET(1)] FROM cdr-prod.cdm.person"),
    ];
    for (address, sql) in both.iter().flat_map(|it| [(POSTGRES, *it), (BIGQUERY, it)]).chain(own) {
        assert_eq!(judge(address, sql).map(|it| Vec::from_iter(it.tables)), Ok(vec![0]), "{sql}");
    }
}

#[test]
fn anything_else_is_refused_for_its_own_reason() {
    let both = [
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("DELETE FROM person WHERE true", "one SELECT"),
        ("CREATE TABLE t AS SELECT 1", "one SELECT"),
        ("EXPLAIN SELECT 1", "one SELECT"),
        ("SELECT 1 END", "cannot be read"),
        ("SELECT * FROM other.person", "no table"),
        ("SELECT * FROM elsewhere.cdm.person", "no table"),
        ("SELECT * FROM information_schema.tables", "no table"),
        ("SELECT (SELECT 1 FROM pg_stats) FROM person", "no table"),
        ("WITH pg_stats AS (SELECT * FROM pg_stats) SELECT 1", "no table"),
        ("SELECT * FROM (WITH pg_class AS (SELECT 1) SELECT 1) a, pg_class", "no table"),
        ("SELECT cdm.lower(name) FROM person", "cdm.lower"),
        ("SELECT 1 FROM person ORDER BY pg_sleep(1)", "pg_sleep"),
        ("SELECT 1 /* /* */ , f() -- */", "vouched"),
        ("SELECT 1 -- \r, f()", "control"),
        ("", "cannot be read"),
    ];
    let own = [
        (POSTGRES, "WITH d AS (DELETE FROM person RETURNING 1) SELECT 1", "one SELECT"),
        (POSTGRES, "SELECT * INTO t FROM person", "one SELECT"),
        (POSTGRES, "SELECT * FROM person FOR UPDATE", "one SELECT"),
        (POSTGRES, "COPY person TO '/tmp/x'", "one SELECT"),
        (POSTGRES, "SELECT 1 UNION TABLE pg_authid", "one SELECT"),
        (POSTGRES, "SELECT * FROM dblink('', '') AS t(a int)", "dblink"),
        (POSTGRES, "SELECT query_to_xml('select 1', true, true, '')", "query_to_xml"),
        (POSTGRES, "SELECT 'pg_authid'::regclass", "REGCLASS"),
        (POSTGRES, "SELECT ('/etc/passwd'::text).pg_read_file", "harmless"),
        (POSTGRES, "SELECT 1 OPERATOR(cdm.+) 1", "harmless"),
        (POSTGRES, "SELECT $$a$$", "vouched"),
        (POSTGRES, "SELECT $1", "vouched"),
        (BIGQUERY, "EXPORT DATA OPTIONS(uri='gs://b/*') AS SELECT 1", "one SELECT"),
        (BIGQUERY, "DECLARE x INT64", "one SELECT"),
        (BIGQUERY, "SELECT * FROM EXTERNAL_QUERY('c', 'q')", "EXTERNAL_QUERY"),
        (BIGQUERY, "SELECT AI.GENERATE(name) FROM person", "AI.GENERATE"),
        (BIGQUERY, "SELECT (name).lower() FROM person", "harmless"),
        (BIGQUERY, "SELECT ERROR(name) FROM person", "ERROR"),
        (BIGQUERY, "SELECT * FROM `cdm.__TABLES__`", "no table"),
        (BIGQUERY, "SELECT * FROM `cdm.pers*`", "no table"),
        (BIGQUERY, "SELECT * FROM `region-us`.INFORMATION_SCHEMA.JOBS", "no table"),
        (BIGQUERY, "SELECT * FROM person FOR SYSTEM_TIME AS OF CURRENT_TIMESTAMP()", "harmless"),
        (BIGQUERY, "FROM person |> CALL f()", "`|>`"),
        (BIGQUERY, "SELECT r'\\', ', f() -- '", "vouched"),
    ];
    let both = both.iter().flat_map(|(sql, why)| [(POSTGRES, *sql, *why), (BIGQUERY, sql, why)]);
    for (address, sql, why) in both.chain(own) {
        let error = judge(address, sql).err().unwrap_or_default();
        assert!(error.contains(why), "{address} {sql}: {error}");
    }
}

#[test]
fn a_long_list_is_taken_and_a_deep_tree_is_not() {
    assert!(
        judge(POSTGRES, &format!("SELECT 1 WHERE 1 IN (0{})", ",1234567".repeat(30_000))).is_ok()
    );
    assert!(judge(POSTGRES, &format!("SELECT 0{}", "+1".repeat(9_000))).is_ok());
    for sql in [format!("SELECT 0{}", "+1".repeat(20_000)), format!("SELECT {}", "(".repeat(5_000))]
    {
        assert!(judge(POSTGRES, &sql).is_err());
    }
}

fn shape(sql: &str) -> ResultShape {
    let statement = judge(POSTGRES, sql).unwrap();
    let fields = statement.result.columns.iter().map(|(name, _)| field(name)).collect();
    statement.shape(fields)
}

#[test]
fn only_groups_of_rows_make_a_summary() {
    let cases: [(&str, &[Nature], bool); 21] = [
        (
            "SELECT sex, count(DISTINCT person_id), avg(sex) FROM person GROUP BY 1",
            &[CountedGroup, People, Estimate],
            true,
        ),
        (
            "SELECT name, count(*), max(sex) FROM person GROUP BY name",
            &[CountedGroup, People, Extreme],
            true,
        ),
        ("SELECT code, count(*), avg(day) FROM visit GROUP BY 1", &[Group, Count, Blend], true),
        (
            "SELECT sex, count(DISTINCT v.person_id) FROM person p JOIN visit v ON p.person_id = v.person_id GROUP BY 1",
            &[CountedGroup, People],
            true,
        ),
        (
            "SELECT a.name, count(DISTINCT b.person_id) FROM person a, person b GROUP BY 1",
            &[Group, Count],
            true,
        ),
        (
            "SELECT code, count(DISTINCT person_id) FILTER (WHERE day > 1) FROM visit GROUP BY 1",
            &[Group, Count],
            true,
        ),
        (
            "SELECT code, n FROM (SELECT code, count(DISTINCT person_id) people, count(*) n FROM visit GROUP BY 1) g",
            &[Group, Count],
            true,
        ),
        (
            "SELECT code, people FROM (SELECT code, count(DISTINCT person_id) people FROM visit GROUP BY 1) g",
            &[CountedGroup, People],
            true,
        ),
        (
            "SELECT m, n FROM (SELECT avg(sex) m FROM person WHERE name = 'x') a, (SELECT count(*) n FROM person) b",
            &[Blend, People],
            true,
        ),
        (
            "SELECT count(*), avg(sex) FILTER (WHERE name = 'x'), avg(CASE WHEN name = 'x' THEN sex END), avg((sex > 1)::int) FROM person",
            &[People, Blend, Blend, Estimate],
            true,
        ),
        (
            "SELECT count(*), percentile_cont(0.5) WITHIN GROUP (ORDER BY sex), percentile_cont(1) WITHIN GROUP (ORDER BY sex) FROM person",
            &[People, Estimate, Extreme],
            true,
        ),
        (
            "SELECT count(*), avg(n) FROM (SELECT person_id, count(*) n FROM visit GROUP BY 1) v",
            &[People, Estimate],
            true,
        ),
        ("SELECT count(*) FROM visit WHERE person_id = 6", &[Row], false),
        (
            "SELECT 'all', count(*) FROM person UNION ALL SELECT 'seen', count(*) FROM visit",
            &[Constant, Count],
            true,
        ),
        (
            "SELECT label, n FROM (SELECT code, count(*) n FROM visit GROUP BY 1) v JOIN concept USING (code)",
            &[Public, Count],
            true,
        ),
        (
            "SELECT (SELECT count(*) FROM person), sum(CASE WHEN day > 1 THEN 1 ELSE 0 END) FROM visit",
            &[Count, Count],
            true,
        ),
        ("SELECT count(*) FROM visit GROUP BY person_id", &[Row], false),
        (
            "SELECT n FROM (SELECT person_id + 0 p, count(*) n FROM visit GROUP BY 1) v",
            &[Row],
            false,
        ),
        (
            "SELECT label, (SELECT count(*) FROM person) FROM visit JOIN concept USING (code)",
            &[Row, Row],
            false,
        ),
        ("SELECT name, count(*) OVER () FROM person", &[Row, Row], false),
        ("SELECT min(person_id), count(*) FROM person", &[Extreme, People], false),
    ];
    for (sql, natures, is_summary) in cases {
        let shape = shape(sql);
        assert_eq!(Vec::from_iter(shape.columns.iter().map(|(_, it)| it.nature)), natures, "{sql}");
        assert_eq!(shape.is_summary(), is_summary, "{sql}");
    }
}

#[test]
fn a_column_is_traced_to_its_table_and_keeps_the_codes_that_were_sought() {
    let shape = shape(
        "WITH first AS (SELECT person_id AS who, min(day) AS day, max(code) AS code FROM visit \
         WHERE code IN (7, 9) GROUP BY 1) SELECT f.*, CASE WHEN sex = 1 THEN 'a' ELSE 'b' END \
         FROM first f JOIN person p ON p.person_id = f.who",
    );
    let traced = shape.columns.iter().map(|(_, it)| (it.origin, it.literals.join(" ")));
    let expected = [(Some((1, 1)), ""), (Some((1, 2)), ""), (Some((1, 3)), "7 9"), (None, "a b")];
    assert_eq!(Vec::from_iter(traced), expected.map(|(origin, it)| (origin, it.to_owned())));
    assert!(shape.is_one_each && shape.columns[0].1.is_personal);
}
