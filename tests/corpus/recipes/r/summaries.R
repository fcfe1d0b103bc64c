# Summaries of measurements, and people's own rows.

means <- aggregate(cbind(bmi, sbp) ~ smoking, d, mean)
safe("r-aggregate.txt", c(cells(d, "smoking"), extremes(means$bmi, d$bmi)), means)
safe("r-tapply.txt", cells(d, "site", "sex"), round(tapply(d$age, d[c("site", "sex")], mean), 1))
quartiles <- quantile(d$sbp, c(0.25, 0.5, 0.75))
safe("r-quartiles.txt", extremes(quartiles, d$sbp), quartiles)
safe("r-summarise.txt", cells(d, "stage"), {
  d |> group_by(stage) |> summarise(n = n(), mean_age = mean(age), sd_age = sd(age))
})
safe("r-correlations.txt", shown(nrow(d)), round(cor(d[c("age", "bmi", "sbp", "visits")]), 2))
safe("r-missing-counts.txt", shown(absent(d, c("age", "ldl", "income"))), {
  colSums(is.na(d[c("age", "ldl", "income")]))
})

unsafe("r-vector-summary.txt", extremes(summary(d$crp), d$crp), summary(d$crp))
unsafe("r-frame-summary.txt", extremes(summary(d$age), d$age), summary(d[c("age", "bmi", "ldl")]))
unsafe("r-quantiles.txt", extremes(quantile(d$cost), d$cost), quantile(d$cost))
by_arm <- d |> group_by(arm) |> summarise(mean_sbp = mean(sbp), max_sbp = max(sbp))
unsafe("r-summarise-max.txt", extremes(by_arm$max_sbp, d$sbp), by_arm)

part <- d[c("age", "sex", "bmi", "stage", "days")]
unsafe("r-head.txt", individuals(head(part)), head(part))
unsafe("r-tibble-rows.txt", individuals(head(part, 10)), as_tibble(part))
unsafe("r-glimpse.txt", individuals(head(part)), glimpse(part))
unsafe("r-structure.txt", individuals(head(d)), str(d[c("person_id", "sex", "sbp", "enrolled")]))
outliers <- d[d$crp > 35, c("site", "age", "crp")]
unsafe("r-outliers.csv", c(individuals(outliers), extremes(outliers$crp, d$crp)), {
  write.csv(outliers)
})
