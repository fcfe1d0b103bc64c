use heartwood_protocol::data::ConcernKind::{self, *};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn checked(name: &str, rule: &str, text: &str) -> (Checked, Option<String>) {
    let checker = Checker::new(None, rule.parse().unwrap()).unwrap();
    let (checked, copy) = checker.check(name, text.as_bytes()).unwrap();
    (checked, copy.map(|copy| String::from_utf8(copy).unwrap()))
}

#[track_caller]
fn check(name: &str, rule: &str, text: &str, expected: &[ConcernKind]) {
    let findings = checked(name, rule, text).0.findings;
    let kinds: Vec<_> = findings.iter().map(|concern| concern.kind).collect();
    assert_eq!(kinds, expected, "{text}\n{findings:#?}");
}

#[test]
fn each_rule_is_right_at_its_edges() {
    let edges: [(&str, &[u64], &[u64]); 5] = [
        ("all-of-us", &[1, 20], &[0, 21]),
        ("cms", &[1, 10], &[0, 11]),
        ("opensafely", &[1, 5, 7], &[0, 10]),
        ("acro", &[0, 9], &[10]),
        ("5", &[1, 4], &[0, 5]),
    ];
    for (rule, small, passing) in edges {
        let table = |count: &u64| format!("group,n\na,{count}\nb,500\n");
        small.iter().for_each(|count| check("t.csv", rule, &table(count), &[SmallCount]));
        passing.iter().for_each(|count| check("t.csv", rule, &table(count), &[]));
    }
    check("t.csv", "opensafely", "group,n\na,8\n", &[NotRounded]);
}

#[test]
fn an_n_beside_a_y_is_no_total() {
    check("t.csv", "all-of-us", "smoker,n\nY,300\nN,310\n", &[]);
    for rows in ["Y,7\nN,500", "N,500\nY,7"] {
        let copy =
            checked("t.csv", "all-of-us", &format!("smoker,n\n{rows}\nTotal,507\n")).1.unwrap();
        assert!(!(copy.contains("500") && copy.contains("507")), "{copy}");
    }
    assert!(!checked("t.csv", "all-of-us", "sex,n\nN,507\nF,500\nM,<20\n").0.findings.is_empty());
}

#[test]
fn what_counts_nobody_is_left_alone() {
    let tables = [
        "year,month,n\n2020,1,500\n2020,2,600\n",
        "decile,patients,mean_age,sd,percent\n1,500,7,3,50\n2,500,9,2,50\n",
        "term,estimate,se,p\nage,2,1,0.04\nsex,1.5,0.2,1\n",
        ",age\ncount,500.0\nmean,12.0\nstd,3.0\nmin,1.0\n25%,9.0\nmax,18.0\n",
        "Characteristic,Treated (N=300)\n\"Age, mean (SD)\",12 (3)\nSex,\nFemale,150 (50%)\nMale,150 (50%)\nSmoker,\nYes,100 (33%)\nNo,200 (67%)\n",
        "group,n\na,\"1,005\"\nb,<=20\nc,<=20\nd,100\nTotal,\"1,130\"\n",
        "group,n,q1,q3\nA,100,2,7\n",
        "sex,0,1\nF,50,60\nM,70,80\n",
        "sex,age,n,pct\nF,young,30,30\nF,old,70,70\nM,young,40,20\nM,old,160,80\n",
    ];
    tables.iter().for_each(|table| check("t.csv", "all-of-us", table, &[]));
    check("a.json", "all-of-us", "{\"name\": \"x\", \"retries\": 2}", &[]);
    check("a.py", "all-of-us", "n = 5\nseed = 1\n", &[]);
    check(
        "a.txt",
        "all-of-us",
        "Groups of fewer than 20 patients are hidden, as in Table 1\n",
        &[],
    );
}

#[test]
fn a_hidden_count_that_can_be_worked_out_is_found() {
    let tables = [
        "group,n\na,<=20\nb,90\nTotal,100\n",
        "group,n\na,\nb,90\nTotal,100\n",
        "group,yes,no,total\na,*,90,100\n",
        "group,Cohort (N=100)\na,suppressed\nb,90\n",
        "group,n\nyes,95\nTotal,100\n",
        "group,events\na,95/100\n",
        "group,n,percent\na,<=20,5.0\nb,<=20,\nc,180,90.0\n",
        "group,n,percent\na,<=20,\nb,90,45.0\nc,100,50.0\n",
        "site,n,percent_with_gout\na,200,1.5\nb,300,40\n",
        "site,patients,deaths,pct\na,200,*,2.5\nb,300,60,20\n",
        "sex,age,n\nF,young,*\nF,old,90\nF,Total,100\nM,young,50\nM,old,50\nM,Total,100\n",
        "variable,level,n\nsex,F,50\nsex,M,50\nrace,A,*\nrace,B,95\nTotal,,100\n",
        "site,n,mortality_rate\nA,1000,0.007\n",
        "site,n,rate per 1000\nA,1000,7.0\n",
        "race,percent\nWhite,99.0\nAsian,1.0\nN,500\n",
        "Cohort of 507 people\nsite,n\nA,500\nB,*\n",
        "group,n\na,<=20\nb,<=20\nc,60\nTotal,100\n",
    ];
    tables.iter().for_each(|table| check("t.csv", "all-of-us", table, &[Derivable]));
    // Every row and column hides two or more, but the cell that joins the two blocks is fixed.
    let bridged = "g,a,b,c,d,Total\nw,*,*,50,50,200\nx,*,*,*,50,155\ny,50,50,*,*,200\nz,50,50,*,*,200\nTotal,200,200,155,200,755\n";
    check("t.csv", "all-of-us", bridged, &[Derivable]);
}

#[test]
fn printed_tables_and_sentences_are_read() {
    let texts = [
        "sex\nF    500\nM      7\nName: count, dtype: int64\n",
        "    sex    n  mean_age\n0     F  500        12\n1     M    7        15\n",
        "died    0    1\nsex\nF     500   30\nM     400    7\n",
        "| sex | n |\n|---|--:|\n| F | 500 |\n| M | 7 |\n",
        "Results:\nsex,n\nF,500\nM,7\n",
        "\n  F   M \n500   7 \n",
        "7\n",
        "Counter({'White': 812, 'Asian': 7})\n",
        "state,n\nOR,50\nSD,4\n",
        "group,Upper GI bleed\nHR positive,5 (1.0)\nother,495 (99.0)\n",
        "Patients with gout: 7\n",
        "We excluded 7 patients who had moved.\n",
        "The subgroup (n=7) did better.\n",
        "{\"sex\": {\"F\": 500, \"M\": 7}}",
        "[{\"n\": 7, \"sex\": \"M\"}]",
    ];
    texts.iter().for_each(|text| check("printed.txt", "all-of-us", text, &[SmallCount]));
    check(
        "t.html",
        "cms",
        "<table><tr><th></th><th>n</th></tr>\n<tr><th>1</th><td>7</td></tr></table>",
        &[SmallCount],
    );
    check("t.csv", "cms", "person_id,age\n1,54\n", &[RowLevel]);
    check("printed.txt", "cms", "   person_id sex  age\n0          1   F   54\n", &[RowLevel]);
    check("t.xlsx", "cms", "PK\0\0", &[Unchecked]);
}

#[test]
fn a_copy_hides_small_counts_and_their_cover() {
    let copy = |rule, text| checked("t.csv", rule, text).1;
    assert_eq!(
        copy("all-of-us", "group,n,pct\n=a,7,3.5\nb,43,21.5\nc,150,75\nTotal,200,100\n").unwrap(),
        "group,n,pct\n'=a,suppressed,suppressed\nb,suppressed,suppressed\nc,150,suppressed\nTotal,200,suppressed\n"
    );
    assert_eq!(
        copy("opensafely", "g;n\na;7\nb;8\nc;12\n").unwrap(),
        "g;n\na;suppressed\nb;10\nc;10\n"
    );
    assert_eq!(
        copy("cms", "site,n,mean_age\nA,500,50.2\nB,1,93.0\n").unwrap(),
        "site,n,mean_age\nA,500,50.2\nB,suppressed,suppressed\n"
    );
    assert_eq!(copy("cms", "site,n,cum_n\nA,500,500\nB,7,507\n"), None);
    assert_eq!(copy("cms", "group,n\na,50\n"), None);
    assert_eq!(copy("cms", "person_id,n\n1,5\n"), None);
}

/// Whether some other table of counts has the same margins and shown cells, and differs at `cell`:
/// it has if the cell lies on a cycle of hidden cells.
fn is_free(hidden: &[(usize, usize)], cell: (usize, usize)) -> bool {
    let (mut rows, mut columns) = (vec![cell.0], Vec::new());
    for _ in hidden {
        for (row, column) in hidden.iter().filter(|other| **other != cell) {
            if rows.contains(row) || columns.contains(column) {
                rows.push(*row);
                columns.push(*column);
            }
        }
    }
    columns.contains(&cell.1)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_small_cell_of_a_copy_follows_from_its_margins(
        mut table in prop::collection::vec(prop::collection::vec(0u64..120, 3), 2..5),
    ) {
        table.iter_mut().for_each(|row| row.push(row.iter().sum()));
        table.push((0..4).map(|column| table.iter().map(|row| row[column]).sum()).collect());
        let line = |(at, row): (usize, &Vec<u64>)| {
            let label = if at + 1 == table.len() { "Total".to_owned() } else { format!("g{at}") };
            format!("{label},{}\n", row.iter().map(u64::to_string).collect::<Vec<_>>().join(","))
        };
        let text = format!("group,a,b,c,Total\n{}", table.iter().enumerate().map(line).collect::<String>());
        let cells = || (0..table.len()).flat_map(|row| (0..4).map(move |column| (row, column)));
        let small: Vec<_> = cells().filter(|(row, column)| (1..=20).contains(&table[*row][*column])).collect();
        let copy = checked("t.csv", "all-of-us", &text).1;
        prop_assert_eq!(copy.is_some(), !small.is_empty(), "{}", text);
        let copy = copy.unwrap_or(text);
        let shown: Vec<Vec<_>> = copy.lines().skip(1).map(|line| line.split(',').skip(1).collect()).collect();
        let hidden: Vec<_> = cells().filter(|(row, column)| shown[*row][*column] == "suppressed").collect();
        for cell in small {
            prop_assert!(hidden.contains(&cell) && is_free(&hidden, cell), "{}", copy);
        }
    }

    #[test]
    fn no_text_makes_a_check_panic(
        text in "([0-9]{1,3}|[,;|\t\n\n %()<=/.\"é-]|total|n|N=|percent|  ){0,60}",
        name in "t\\.(csv|txt|html|json)",
    ) {
        let findings = checked(&name, "all-of-us", &text).0.findings;
        prop_assert!(findings.iter().all(|concern| !concern.message.is_empty()));
    }
}

#[test]
fn a_count_is_found_wherever_a_page_has_it() {
    let table = "<table><tr><th>group</th><th>n</th></tr><tr><td>a</td><td>3</td></tr></table>";
    let around = [("", ""), ("<!--[if mso]>", "<![endif]-->"), ("<iframe srcdoc='", "'></iframe>")];
    for (before, after) in around {
        check("t.html", "cms", &format!("{before}{table}{after}"), &[SmallCount]);
        check("t.html", "cms", &format!("{before}{}{after}", table.replace('3', "300")), &[]);
    }
    check("t.html", "cms", "<p><b>3</b>&nbsp;<b>patients</b> died</p>", &[SmallCount]);
    check("t.html", "cms", &format!("<p class=\"a>{table}"), &[Unchecked]);
}
