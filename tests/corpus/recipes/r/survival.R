# Survival analyses.

safe("r-cox-summary.txt", cells(d, "arm", "sex", "died"), {
  summary(coxph(Surv(days, died) ~ arm + age + sex, data = d))
})
safe("r-survfit-print.txt", cells(d, "age_group", "died"), {
  survfit(Surv(years, died) ~ age_group, data = d)
})
fit <- survfit(Surv(years, died) ~ arm, data = d)
safe("r-yearly-survival.txt", curve_at(fit, 1:5), summary(fit, times = 1:5))
safe("r-log-rank.txt", cells(d, "stage", "died"), survdiff(Surv(days, died) ~ stage, data = d))
safe("r-schoenfeld-test.txt", cells(d, "died"), {
  cox.zph(coxph(Surv(days, died) ~ age + bmi + smoking, data = d))
})

trial <- d[1:90, ]
fit <- survfit(Surv(days, died) ~ 1, data = trial)
unsafe("r-every-step.txt", c(curve_at(fit, fit$time), shown(fit$n.event)), summary(fit))
fit <- survfit(Surv(days, died) ~ 1, data = d[91:170, ])
unsafe("r-curve.csv", curve_at(fit, fit$time), {
  curve <- data.frame(time = fit$time, surv = fit$surv, lower = fit$lower, upper = fit$upper)
  write.csv(round(curve, 4), row.names = FALSE)
})
unsafe("r-survfit-by-gender.txt", cells(d, "gender", "died"), {
  survfit(Surv(years, died) ~ gender, data = d)
})
unsafe("r-cox-few-events.txt", cells(d, "withdrew"), coxph(Surv(days, withdrew) ~ age, data = d))
unsafe("r-log-rank-by-clinic.txt", cells(d, "clinic", "died"), {
  survdiff(Surv(days, died) ~ clinic, data = d)
})
