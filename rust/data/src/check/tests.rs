use heartwood_protocol::checks::ConcernKind::{self, *};
use heartwood_protocol::checks::Role as Shown;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn examined(name: &str, rule: &str, text: &str, context: Context) -> (Checked, Option<String>) {
    let checker = Checker::new(None, rule.parse().unwrap()).unwrap();
    let examined = checker
        .examine(name, &mut text.as_bytes(), Context { wants_copy: true, ..context })
        .unwrap();
    (examined.checked, examined.copy.map(|(copy, _)| String::from_utf8(copy).unwrap()))
}

fn checked(name: &str, rule: &str, text: &str) -> (Checked, Option<String>) {
    examined(name, rule, text, Context::default())
}

/// With no kinds, it has to be clear.
#[track_caller]
fn check(name: &str, rule: &str, text: &str, expected: &[ConcernKind]) {
    let Checked { verdict, findings, unexamined, .. } = checked(name, rule, text).0;
    let kinds = Vec::from_iter(findings.iter().map(|concern| concern.kind));
    assert_eq!(
        (&kinds[..], verdict == Verdict::Clear),
        (expected, expected.is_empty()),
        "{text}\n{findings:#?}\n{unexamined:#?}"
    );
}

/// Each is tried under the default rule, and every miss is told.
#[track_caller]
fn all(name: &str, texts: &[&str], is_right: impl Fn(&Checked) -> bool) {
    let miss = |text: &&str| {
        let checked = checked(name, "all-of-us", text).0;
        (!is_right(&checked))
            .then(|| format!("{text}\n=> {:?} {:?}\n\n", checked.findings, checked.unexamined))
    };
    let misses = String::from_iter(texts.iter().filter_map(miss));
    assert!(misses.is_empty(), "{misses}");
}

fn is(verdict: Verdict) -> impl Fn(&Checked) -> bool {
    move |checked| checked.verdict == verdict
}

fn has(kind: ConcernKind) -> impl Fn(&Checked) -> bool {
    move |checked| checked.findings.iter().any(|concern| concern.kind == kind)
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
}

#[test]
fn opensafely_rounds_cells_and_adds_up_what_is_shown() {
    check("t.csv", "opensafely", "group,n\na,8\n", &[NotRounded]);
    check("t.csv", "opensafely", "group,n\na,10\nb,10\nc,[REDACTED]\nTotal,20\n", &[]);
    check("t.csv", "opensafely", "group,n\na,10\nb,10\nTotal,25\n", &[NotRounded]);
    check("t.csv", "opensafely", "group,n\na,10\nb,10\nc,[REDACTED]\nTotal,25\n", &[NotRounded]);
    check("t.csv", "opensafely", "day,events_midpoint6\n30,3\n60,9\n90,0\n", &[]);
    check("t.csv", "opensafely", "day,events_midpoint6\n30,4\n60,9\n", &[NotRounded]);
    check("t.csv", "cms", "day,events_midpoint6\n30,3\n60,15\n", &[SmallCount]);
    let copy = checked("t.csv", "opensafely", "g;n\na;7\nb;8\nc;12\nTotal;27\n").1;
    assert_eq!(copy.unwrap(), "g;n\na;suppressed\nb;10\nc;10\nTotal;20\n");
}

#[test]
fn codes_in_headings_and_whole_percentages_are_no_counts() {
    let coded = "sex,F,F,M,M\nstatin,0,1,0,1\nstage,,,,\nI,53,25,35,22\nII,43,32,39,80\n";
    check("t.csv", "all-of-us", coded, &[]);
    check("t.csv", "all-of-us", "site,n,xyz\nA,600,60\nB,330,33\nC,70,7\n", &[]);
    check("t.csv", "all-of-us", "site,n,xyz\nA,600,60\nB,330,35\nC,70,7\n", &[SmallCount]);
}

#[test]
fn an_n_beside_a_y_is_no_total() {
    check("t.csv", "all-of-us", "smoker,n\nY,300\nN,310\n", &[]);
    for rows in ["Y,7\nN,500", "N,500\nY,7"] {
        let copy =
            checked("t.csv", "all-of-us", &format!("smoker,n\n{rows}\nTotal,507\n")).1.unwrap();
        assert!(!(copy.contains("500") && copy.contains("507")), "{copy}");
    }
    all("t.csv", &["sex,n\nN,507\nF,500\nM,<20\n"], has(Derivable));
}

#[test]
fn a_summary_whose_numbers_are_all_understood_is_clear() {
    let tables = [
        "year,month,n\n2020,1,500\n2020,2,600\n",
        "decile,patients,mean_age,sd,percent\n1,500,7,3,50\n2,500,9,2,50\n",
        "term,estimate,se,p\nage,2,1,0.04\nsex,1.5,0.2,1\n",
        ",age\ncount,500.0\nmean,12.0\nstd,3.0\n25%,9.0\n",
        "Characteristic,Treated (N=300)\n\"Age, mean (SD)\",12 (3)\nSex,\nFemale,150 (50%)\nMale,150 (50%)\nSmoker,\nYes,100 (33%)\nNo,200 (67%)\n",
        "Characteristic,N = 240\n\"Smoker, n (%)\",100 (42)\n\"Diabetes, n (%)\",130 (54)\n",
        "group,n\na,\"1,005\"\nb,<=20\nc,<=20\nd,100\nTotal,\"1,130\"\n",
        "group,n,q1,q3\nA,100,2,7\n",
        "sex,0,1\nF,50,60\nM,70,80\n",
        "sex,count\nF,2010\nM,1995\n",
        "sex,n\nTotal,4005\nF,2010\nM,1995\n",
        "sex,age,n,pct\nF,young,30,30\nF,old,70,70\nM,young,40,20\nM,old,160,80\n",
        "arm,n,deaths,mortality\ndrug,400,40,0.1\nplacebo,410,62,0.151\n",
        "stage,drug,placebo,All\n1,100,110,210\n2,90,80,170\nAll,190,190,380\n",
        "age_group,n\n<40,300\n40-64,500\n65+,200\n",
        "month,n\n2020-01-01,300\n2020-02-01,290\n",
        "term,OR (95% CI),p\nAge,1.02 (1.01-1.03),<0.001\nSex,1 (ref),\n",
        "bin_start,bin_end,count\n10,20,300\n20,30,400\n30,40,100\n",
        "ID,A1,A1_FREQ,OBS_CT\nrs1,G,0.31,2000\nrs2,T,0.02,2000\n",
        "time,survival,lower,upper\n365,0.91,0.89,0.93\n730,0.82,0.79,0.85\n",
        "model,auc,brier\nlogistic,0.81,0.11\nforest,0.83,0.10\n",
        "group,n,mean_bmi\nA,0,\nB,300,27.1\n",
    ];
    all("t.csv", &tables, is(Verdict::Clear));
    let texts = [
        "{\"name\": \"x\", \"retries\": 2}",
        "{\"n\": 4000, \"auc\": 0.81, \"seed\": 1}",
        "Groups of fewer than 20 patients are hidden, as in Table 1\n",
        "Done.\n",
        "The run failed with ValueError, at line 3 of fail.py.\n",
        "Loaded 4000 rows and 9 columns.\nMean age: 54.2 years (SD 12.1)\n",
        "Of 4,000 patients, 1,200 (30.0%) died within 5 years (HR 1.2, 95% CI 1.1 to 1.4; p = 0.003).\n",
        "sex\nF    0.5025\nM    0.4975\nName: proportion, dtype: float64\n",
        "stage\n3    1020\n1    1000\n4     990\n2     985\nName: count, dtype: int64\n",
        "\n  1   2   5 \n100 200 300 \n",
        "# A tibble: 2 × 3\n  sex       n mean_age\n  <chr> <int>    <dbl>\n1 F      2010     54.2\n2 M      1990     55.1\n",
        "Treated: n = 205\nControl: n = 195\n",
        "Stage 1    120\nStage 2     85\nStage 3     40\n",
    ];
    all("t.txt", &texts, is(Verdict::Clear));
}

#[test]
fn what_is_not_understood_is_unexamined() {
    let tables = [
        "group,n,foo\nA,300,0.37\nB,400,12.9\n",
        "sex,bmi\nF,44.8\nM,43.1\n",
        "group,n,age\nA,300,103\nB,400,99\n",
        "x,n\nVorher,4100\nNachher,4096\n",
        "alter,gewicht\n75,80\n",
        "race,share\nWhite,0.9975\nNative,0.0025\n",
        "x\nSmith\nJones\n",
        "year,0,1,2,3\nStatin,412,380,371,300\n",
        "diagnosis,mean_age,sd_age\nCommon,58.2,12.1\nFabry,47.0,\n",
        "Gruppe,Getestet,Positiv\nA,412,407\nB,900,200\n",
        "site,n,first\nA,750,1947-01-20\n",
        "group,n,note\nA,300,oldest was 103\n",
        "site,n,mean_age\nA,suppressed,54.2\nB,400,55.1\n",
    ];
    all("t.csv", &tables, |it| it.verdict != Verdict::Clear);
    let texts = [
        "103\n",
        "58213.77\n",
        "Born on 1913-07-01\n",
        "MRN0048213 was readmitted\n",
        "Smith\nJones\nOkafor\nNguyen\n",
        "['Smith', 'Jones', 'Okafor']\n",
        "age: 54\n",
        "All 45 participants were HIV positive.\n",
        "Every patient on clozapine (n = 64) had schizophrenia.\n",
        "Excluded participants: 1003, 2417, 3301\n",
        "run-3\n",
        "All 45 homozygous carriers had dementia.\n",
    ];
    all("t.txt", &texts, is(Verdict::Unexamined));
    all("t.py", &["counts = {'a': 3}\n"], is(Verdict::Unexamined));
    all("t.png", &["\u{0}PNG"], is(Verdict::Unexamined));
    all("t.svg", &["<svg><text>10</text></svg>"], is(Verdict::Unexamined));
    all(
        "t.html",
        &["<script>plot([3, 5])</script>", "<img src='a.png'>", "<p title='n = 3'>a</p>"],
        is(Verdict::Unexamined),
    );
    check("t.xlsx", "cms", "PK\0\0", &[Unchecked]);
    all("t.xlsx", &["PK\0\0"], is(Verdict::Unexamined));
}

#[test]
fn a_whole_number_is_a_count_until_shown_otherwise() {
    let tables = [
        "Standort,Tote,Lebende\nKöln,3,500\n",
        "Tote,Lebende\n3,500\n7,400\n",
        "地区,人数\n东,500\n西,７\n",
        "arm,side effect,none\nA,3,400\n",
        "outcome,drug,placebo\nMedication error,3,40\nRash,50,60\n",
        "race,F,M\nAsian,3,40\n",
        "site,low,high\nA,3,40\n",
        "state,n\nOR,50\nSD,4\n",
        "site,n,mean_age,Tote\nA,300,54.2,3\n",
        "site,year 1,year 2\nA,3,40\n",
        "site,2019,2020\nA,3,40\n",
        "n,site\n3,A\n40,B\n",
        "site,n\nA,3.0\nB,40.0\n",
        "site,deaths\nA,3/400\n",
        "group,Upper GI bleed\nHR positive,5 (1.0)\nother,495 (99.0)\n",
        "site,Asian (n=3),White (n=400)\nMean age,54.2,55.1\n",
        "site,n\nA,<5\nB,<5\nC,400\n",
        "site,Tote,n\nA,k.A.,400\nB,3,500\n",
        "variable,statistic,value\nage,mean,54.2\nage,count,3\n",
        "Only 3 patients had it\nsite,n\nA,400\n",
        "site,n\nA,400\n\narm,deaths\nB,3\n",
        "site,stage I,stage IV\nA,300,7\n",
        "A,3\nB,400\n",
        "ward,1,2,3\nA,30,40,5\n",
        "site,n\nA,400\nB,3 patients\n",
        "site,n_tests\nA,7\nB,400\n",
        "site,mortality\nA,7\nB,40\n",
        "site,n,xyz\nA,1000,10\nB,500,5\nC,200,2\n",
    ];
    all("t.csv", &tables, has(SmallCount));
}

#[test]
fn a_count_that_can_be_worked_out_is_found() {
    let tables = [
        "variable,non_null\nage,4000\nsex,4000\nbmi,3997\n",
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
        "site,person_years,rate_per_1000_py\nA,2000,1.5\n",
        "race,percent\nWhite,99.0\nAsian,1.0\nN,500\n",
        "Cohort of 507 people\nsite,n\nA,500\nB,*\n",
        "group,n\na,<=20\nb,<=20\nc,60\nTotal,100\n",
        "group,n\na,*\nb,*\nc,90\nTotal,100\n",
        "Gruppe,Zahl\nA,300\nB,200\nC,*\nZusammen,507\n",
        "site,n,vaccinated\nA,400,396\n",
        "site,vaccinated,pct\nA,396,99.0\n",
        "Characteristic,Treated\nVaccinated,396 (99.0%)\n",
        "site,count,mean\nA,1000,0.003\nB,1000,0.2\n",
        "condition,people,xyz\nAsthma,249,0.083\nGout,903,0.301\nFabry,suppressed,0.0013\n",
        "Characteristic,Treated\nN,820\nFemale,429\nMale,391\nWhite,600\nBlack,218\nNative,suppressed\n",
        "SNP,MAF,N,BETA\nrs1,0.001,2000,0.3\n",
        // Every row and column hides two or more, but the cell that joins the two blocks is fixed.
        "g,a,b,c,d,Total\nw,*,*,50,50,200\nx,*,*,*,50,155\ny,50,50,*,*,200\nz,50,50,*,*,200\nTotal,200,200,155,200,755\n",
    ];
    all("t.csv", &tables, has(Derivable));
    all(
        "t.txt",
        &[
            "Of 4,100 adults, 4,096 were vaccinated.\n",
            "Mortality was 1.5% (n = 200).\n",
            "N = 507\n\nsite    n\nA     300\nB     200\n",
        ],
        has(Derivable),
    );
}

#[test]
fn each_rule_beyond_small_cells_has_its_finding() {
    let differences = [
        "step,n\nAll,5210\nAdults,4100\nNo earlier bleed,4096\n",
        ",n\nScreened,5210\nExcluded,1110\nEligible,4100\nAnalysed,4096\n",
        "step,n\nAll,4100\nAdults,suppressed\nFinal,4090\n",
        "year,cumulative\n2019,400\n2020,404\n",
    ];
    all("t.csv", &differences, has(Difference));
    all(
        "t.txt",
        &[
            "Rows before filtering: 4100\nRows after filtering: 4096\n",
            "We began with 4100 patients.\nAfter exclusions, 4096 remained.\n",
        ],
        has(Difference),
    );
    all(
        "t.csv",
        &["group,n,max_age\nA,300,103\n", "variable,value\n\"Age, median (range)\",60 (18-103)\n"],
        has(Extreme),
    );
    all(
        "t.txt",
        &[
            "The oldest was 103.\n",
            "Ages ranged from 18 to 103.\n",
            "      age       \n Min.   : 18.0  \n Median : 60.0  \n",
        ],
        has(Extreme),
    );
    all(
        "t.csv",
        &[
            "group,n,hiv\nprison,240,240\nother,900,100\n",
            "ward,No,Yes\nA,0,240\nB,100,200\n",
            "group,n,pct_positive\nprison,240,100\nother,900,20\n",
        ],
        has(WholeGroup),
    );
    all(
        "t.txt",
        &[
            "Residual standard error: 5.1 on 4 degrees of freedom\n",
            "t = 1.2, df = 5.3, p-value = 0.3\n",
            "Df Residuals: 9\n",
        ],
        has(FewDegreesOfFreedom),
    );
    all(
        "t.csv",
        &["time,at_risk\n0,400\n365,396\n", "time,n.risk,survival\n0,400,1.0\n365,300,0.99\n"],
        has(SurvivalStep),
    );
}

#[test]
fn a_persons_own_values_are_found_with_no_key() {
    let tables = [
        "person_id,age\n1,54\n",
        "age,sex,bmi\n75,F,20.7\n",
        "sex,age,bmi\nF,75,20.7\nF,87,18.6\n",
        "alter,geschlecht,groesse\n75,F,180\n87,F,165\n",
        "residual\n0.31\n-1.2\n",
        "sex,race,diagnosis\nF,Black,HIV\nF,Black,HIV\n",
    ];
    all("t.csv", &tables, has(RowLevel));
    let texts = [
        "   person_id sex  age\n0          1   F   54\n",
        "age      75\nsex       F\nbmi    20.7\nName: 0, dtype: object\n",
        "0    20.7\n1    18.6\nName: bmi, dtype: float64\n",
        " [1] 96 43 78 40 73 62\n",
        "[{\"age\": 75, \"sex\": \"F\"}, {\"age\": 87, \"sex\": \"F\"}]",
    ];
    all("t.txt", &texts, has(RowLevel));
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
        "White 600\nNative American 2\n",
        "7\n",
        "[1] 7\n",
        "Counter({'White': 812, 'Asian': 7})\n",
        "[('White', 812), ('Asian', 7)]\n",
        "Patients with gout: 7\n",
        "We excluded 7 patients who had moved.\n",
        "The subgroup (n=7) did better.\n",
        "Only three died.\n",
        "Es starben 3 Patienten.\n",
        "In group 2, 7 died.\n",
        "The mean age of the 7 survivors was 54.2.\n",
        "{\"sex\": {\"F\": 500, \"M\": 7}}",
        "[{\"n\": 7, \"sex\": \"M\"}]",
        "{\"a\": 7, \"a\": 500}",
        "\\begin{tabular}{lr}\n\\toprule\nsex & n \\\\\n\\midrule\nF & 500 \\\\\nM & 7 \\\\\n\\end{tabular}\n",
        "<table><tr><th></th><th>n</th></tr>\n<tr><th>1</th><td>7</td></tr></table>",
        "<table><tr><th rowspan=2>sex</th><th colspan=2>age</th></tr><tr><th>mean</th><th>count</th></tr><tr><td>M</td><td>54</td><td>7</td></tr></table>",
    ];
    all("t.txt", &texts, has(SmallCount));
    all(
        "t.svg",
        &["<svg><text>Asian (n=7)</text></svg>", "<svg><!-- 7 patients --></svg>"],
        has(SmallCount),
    );
}

#[test]
fn colours_and_a_spreadsheet_s_total_change_nothing() {
    check("t.txt", "all-of-us", "Deaths: \x1b[1m7\x1b[0m\n", &[SmallCount]);
    check("t.txt", "all-of-us", "Deaths: \x1b[1m70\x1b[0m\n", &[]);
    check("t.csv", "all-of-us", "step,n\nAdults,4100\nNo bleed,4096\nTotal,8196\n", &[Difference]);
    all(
        "t.csv",
        &["stage,n\nSource list,4251\nSecond pass,4247\n", "n\n5210\n4100\n4096\n"],
        is(Verdict::Unexamined),
    );
}

#[test]
fn a_long_table_is_checked_to_its_last_row() {
    let rows = String::from_iter((0..60_000).map(|at| format!("rs{at},3990,0.25\n")));
    check("t.csv", "all-of-us", &format!("ID,OBS_CT,BETA\n{rows}"), &[]);
    let found =
        checked("t.csv", "all-of-us", &format!("ID,OBS_CT,BETA\n{rows}rsx,3,0.25\n")).0.findings;
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| (it.kind, it.row))),
        [(SmallCount, Some(60_001))]
    );
    all("t.csv", &[&format!("ID,OBS_CT,BETA\n{rows}Total,*,\n")], is(Verdict::Unexamined));
}

#[test]
fn a_copy_hides_small_counts_and_all_that_would_give_them_back() {
    let cases = [
        (
            "group,n,pct\n=a,7,3.5\nb,43,21.5\nc,150,75\nTotal,200,100\n",
            "group,n,pct\n'=a,suppressed,suppressed\nb,suppressed,suppressed\nc,150,75\nTotal,200,100\n",
        ),
        (
            "site,n,mean_age\nA,500,50.2\nB,1,93.0\n",
            "site,n,mean_age\nA,500,50.2\nB,suppressed,suppressed\n",
        ),
        (
            "condition,people,xyz\nAsthma,249,0.083\nGout,903,0.301\nFabry,4,0.0013\n",
            "condition,people,xyz\nAsthma,249,0.083\nGout,903,0.301\nFabry,suppressed,suppressed\n",
        ),
        (
            "x,Treated\nN,820\n\"Female, n (%)\",429 (52.3)\nRace: white,600 (73.2)\nRace: black,218 (26.6)\nRace: native,2 (0.2)\n",
            "x,Treated\nN,820\n\"Female, n (%)\",429 (52.3)\nRace: white,600 (73.2)\nRace: black,suppressed\nRace: native,suppressed\n",
        ),
        (
            "step,n\nAll,5210\nAdults,4100\nNo bleed,4096\n",
            "step,n\nAll,5210\nAdults,suppressed\nNo bleed,4096\n",
        ),
        (
            "site,n,max_age,foo\nA,500,103,0.37\n",
            "site,n,max_age,foo\nA,500,suppressed,suppressed\n",
        ),
        (
            "site,n,xyz\nA,260,93\nB,20,7\n",
            "site,n,xyz\nA,260,suppressed\nB,suppressed,suppressed\n",
        ),
        ("year,n\n2019,7\n2020,500\n", "year,n\n2019,suppressed\n2020,500\n"),
    ];
    for (table, copy) in cases {
        assert_eq!(checked("t.csv", "all-of-us", table).1.as_deref(), Some(copy), "{table}");
    }
    let running = checked("t.csv", "cms", "site,n,cum_n\nA,500,500\nB,7,507\nC,300,807\n")
        .1
        .unwrap_or_default();
    assert!(!running.contains("507") || !running.contains("500"), "{running}");
    for table in [
        "group,n\na,50\n",
        "person_id,n\n1,5\n",
        "age,sex,bmi\n75,F,20.7\n",
        "x,Asian (n=3)\nmean,5.1\n",
    ] {
        assert_eq!(checked("t.csv", "cms", table).1, None, "{table}");
    }
}

#[test]
fn a_declaration_explains_a_number_and_takes_no_finding_away() {
    let verdict = |text, column: &str, role| {
        let declared = DeclaredOutput {
            file: "t.csv".into(),
            purpose: String::new(),
            columns: [(column.to_owned(), role)].into(),
        };
        examined(
            "t.csv",
            "all-of-us",
            text,
            Context { declared: Some(&declared), ..Context::default() },
        )
        .0
        .verdict
    };
    assert_eq!(
        verdict("site,n,foo\nA,300,0.37\nB,400,12.9\n", "foo", Shown::Estimate),
        Verdict::Clear
    );
    assert_eq!(
        verdict("site,n,foo\nA,300,0.37\nB,400,12.9\n", "foo", Shown::Share),
        Verdict::Findings
    );
    assert_eq!(verdict("site,median\nA,3\n", "median", Shown::Count), Verdict::Findings);
    for role in [Shown::Estimate, Shown::Label, Shown::Setting] {
        assert_eq!(verdict("site,foo\nA,3\nB,400\n", "foo", role), Verdict::Findings);
        assert_eq!(verdict("age,sex,bmi\n75,F,20.7\n", "bmi", role), Verdict::Findings);
    }
}

#[test]
fn the_researchers_correction_stands() {
    let findings = |row, role| {
        let corrections = &[Correction { table: 1, column: 2, row, role }];
        let context = Context { corrections, ..Context::default() };
        examined("t.csv", "all-of-us", "site,wards,n\nA,3,300\nB,7,400\n", context).0.findings.len()
    };
    assert_eq!(
        [
            findings(None, Shown::Count),
            findings(Some(2), Shown::Setting),
            findings(None, Shown::Setting)
        ],
        [2, 1, 0]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_a_check_panic(
        text in r#"([0-9]{1,3}|[0-9]{19}|[,,,;|\t\n\n\n %()<=/.\"é*:\[\]{}&\\-]|total|n|N=|percent|mean|step|survival|time|dtype: |  ){0,70}"#,
        name in "t\\.(csv|txt|html|json|tex)",
        rule in "all-of-us|acro|opensafely",
    ) {
        let findings = checked(&name, &rule, &text).0.findings;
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

#[test]
fn a_copy_holds_against_every_sum_that_the_original_has() {
    let cases = [
        ("region,site,n\nN,A,300\nN,B,4\nN,Both,304\nS,C,250\nS,D,146\nS,Both,396\n", "300"),
        ("variable,level,n\nsex,F,350\nsex,M,350\nrace,W,500\nrace,B,196\nrace,X,4\n", "196"),
        ("site,n,N\nA,300,700\nB,4,700\nC,250,700\nD,146,700\n", "146"),
        ("site,n\nA,300\nB,4\nC,250\nD,146\n700 participants in all,\n", "146"),
        ("kind,n\nAny cancer,304\nBreast,200\nLung,100\nSarcoma,4\nNo cancer,696\n", "100"),
        ("group,n,pct\nA,300,42.86\nB,4,0.57\nC,250,35.71\nD,146,20.86\n", "146"),
        ("race,count,proportion\nA,1800,0.6\nB,896,0.298667\nC,300,0.1\nD,4,0.001333\n", "300"),
        ("year,cases,cumulative\n2018,100,100\n2019,5,105\n2020,80,185\n2021,90,275\n", "105"),
    ];
    for (table, cover) in cases {
        let copy = checked("t.csv", "all-of-us", table).1.expect(table);
        assert!(!copy.contains(cover) && copy.matches("suppressed").count() <= 4, "{copy}");
    }
}

#[test]
fn a_copy_keeps_what_owes_nothing_to_a_hidden_count() {
    let table = "x,All,A,B\nN,1000,400,600\nAge mean (SD),60.1 (10.2),61.0 (10.0),59.5 (10.3)\n\
        Race n (%),,,\nWhite,700 (70.0),290 (72.5),410 (68.3)\nBlack,255 (25.5),103 (25.8),152 (25.3)\n\
        Asian,45 (4.5),7 (1.8),38 (6.3)\nGout n (%),200 (20.0),90 (22.5),110 (18.3)\n";
    let hidden = ["103 (25.8)", "152 (25.3)", "7 (1.8)", "38 (6.3)"];
    let copy = hidden.iter().fold(table.to_owned(), |it, cell| it.replace(cell, "suppressed"));
    assert_eq!(checked("t.csv", "all-of-us", table).1, Some(copy));
    let arms =
        checked("t.csv", "all-of-us", "arm,n,deaths,mean_age\nA,400,3,61.5\nB,600,90,59.5\n");
    assert!(arms.1.unwrap().contains("A,400,suppressed,61.5"));
}

#[test]
fn a_rounded_copy_keeps_nothing_that_was_worked_out_before_rounding() {
    let cases = [
        ("x,cases,N,se\nA,249,3000,0.00504\n", "x,cases,N,se\nA,250,3000,suppressed\n"),
        ("x,Drug,diff\nA,66/601 (11.0%),-1.2\n", "x,Drug,diff\nA,65/600,suppressed\n"),
        (
            "x,M,F,Total\nA,120,130,250\nB,4,96,100\nTotal,124,226,350\n",
            "x,M,F,Total\nA,120,130,250\nB,suppressed,95,95\nTotal,120,225,345\n",
        ),
    ];
    for (table, copy) in cases {
        assert_eq!(checked("t.csv", "opensafely", table).1.as_deref(), Some(copy));
    }
    check("t.csv", "opensafely", "x,ratio,numerator,denominator\nA,0.055,55,1000\n", &[]);
    check(
        "t.csv",
        "opensafely",
        "x,ratio,numerator,denominator\nA,0.0529,55,1000\n",
        &[NotRounded],
    );
}
