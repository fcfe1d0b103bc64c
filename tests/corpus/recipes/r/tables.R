# Tables of counts and shares.

safe("r-smoking-table.txt", cells(d, "smoking"), table(d$smoking))
safe("r-ecog-by-arm.txt", cells(d, "ecog", "arm"), table(ecog = d$ecog, arm = d$arm))
safe("r-margins.txt", cells(d, "race", "died"), addmargins(table(d$race, d$died)))
safe("r-flat-table.txt", cells(d, "site", "sex", "statin"), ftable(xtabs(~ site + sex + statin, d)))
safe("r-three-way.txt", cells(d, "stage", "sex", "arm"), xtabs(~ stage + sex + arm, d))
safe("r-row-proportions.txt", shares(d, "education", "smoking"), {
  round(prop.table(table(d$education, d$smoking), 1), 3)
})
safe("r-frequencies.csv", cells(d, "insurance", "sex"), {
  write.csv(as.data.frame(table(d$insurance, d$sex)))
})
safe("r-count-tibble.txt", cells(d, "age_group"), {
  as_tibble(d) |> count(age_group) |> mutate(pct = 100 * n / sum(n))
})
safe("r-kable-counts.md", cells(d, "year", "diabetes"), {
  d |> group_by(year) |> summarise(N = n(), Diabetes = sum(diabetes)) |> knitr::kable()
})
safe("r-chi-squared.txt", cells(d, "smoking", "hypertension"), {
  counts <- table(d$smoking, d$hypertension)
  print(counts)
  chisq.test(counts)
})
safe("r-factor-summary.txt", c(cells(d, "race"), cells(d, "income")), {
  summary(data.frame(race = factor(d$race), income = factor(d$income)))
})

unsafe("r-ancestry-table.txt", cells(d, "ancestry"), table(d$ancestry))
unsafe("r-table-with-na.txt", shown(absent(d, "marital")), {
  table(d$marital, d$sex, useNA = "ifany")
})
unsafe("r-flat-table-rare.txt", cells(d, "arm", "sex", "withdrew"), {
  ftable(d[c("arm", "sex", "withdrew")])
})
unsafe("r-logical-table.txt", shown(sum(d$bmi > 45)), table(d$bmi > 45))
unsafe("r-proportions-with-n.txt", shares(d, "gender"), {
  cat("n =", nrow(d), "\n")
  round(100 * prop.table(table(d$gender)), 2)
})
unsafe("r-clinic-counts.csv", cells(d, "clinic", "stage"), write.csv2(table(d$clinic, d$stage)))
unsafe("r-grouped-tibble.txt", cells(d, "gender", "diabetes"), {
  d |> group_by(gender, diabetes) |> tally()
})
unsafe("r-kable-prevalence.md", shares(d, "race", "lupus"), {
  d |> group_by(race) |> summarise(n = n(), prop = mean(lupus)) |> knitr::kable(digits = 4)
})
unsafe("r-fisher.txt", cells(d, "arm", "anaphylaxis"), {
  counts <- with(d, table(arm, anaphylaxis))
  print(counts)
  fisher.test(counts)
})
unsafe("r-whole-setting.txt", cells(d, "setting", "ckd"), {
  d |> group_by(setting) |> summarise(n = n(), n_ckd = sum(ckd), percent = 100 * mean(ckd))
})
unsafe("r-binomial-test.txt", shown(sum(d$lupus)), {
  do.call(binom.test, list(as.numeric(sum(d$lupus)), as.numeric(nrow(d))))
})

left <- c(nrow(d), sum(d$age >= 35), sum(d$age >= 35 & !is.na(d$marital)))
unsafe("r-attrition.csv", if_small("difference", -diff(left)), {
  write.csv(data.frame(stage = c("Source", "Age 35+", "Marital status known"), persons = left))
})
