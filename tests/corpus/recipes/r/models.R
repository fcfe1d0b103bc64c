# Regressions and tests.

fit <- lm(sbp ~ age + sex + bmi, data = d)
safe("r-linear-model.txt", c(fitted_on(fit), cells(d, "sex")), summary(fit))
fit <- glm(statin ~ age + diabetes + ldl, family = binomial, data = d)
safe("r-logistic-model.txt", c(fitted_on(fit), cells(d, "diabetes", "statin")), summary(fit))
safe("r-odds-ratios.txt", fitted_on(fit), exp(cbind(OR = coef(fit), confint.default(fit))))
fit <- glm(visits ~ age_group + diabetes, family = poisson, data = d)
safe("r-coefficients.csv", fitted_on(fit), write.csv(signif(coef(summary(fit)), 4)))
safe("r-deviance-table.txt", fitted_on(fit), anova(fit, test = "Chisq"))
fit <- aov(bmi ~ race + smoking, data = d)
safe("r-analysis-of-variance.txt", c(fitted_on(fit), cells(d, "race", "smoking")), summary(fit))
safe("r-welch-test.txt", cells(d, "diabetes"), t.test(sbp ~ diabetes, data = d))
safe("r-rank-test.txt", cells(d, "arm"), wilcox.test(crp ~ arm, data = d))
safe("r-correlation-test.txt", freedom(nrow(d) - 2), cor.test(d$age, d$sbp))

pilot <- d[101:111, ]
fit <- lm(sbp ~ age + bmi, data = pilot)
unsafe("r-pilot-model.txt", fitted_on(fit), summary(fit))
fit <- lm(hba1c ~ age + bmi, data = d)
unsafe("r-model-with-deletions.txt", fitted_on(fit), summary(fit))
fit <- glm(visits ~ age, family = poisson, data = d, subset = ancestry == "MID")
unsafe("r-subgroup-model.txt", fitted_on(fit), fit)
fit <- lm(crp ~ sex + age, data = d[201:208, ])
unsafe("r-small-anova.txt", fitted_on(fit), anova(fit))
reactions <- d[d$anaphylaxis == 1, ]
unsafe("r-one-sample-test.txt", c(freedom(nrow(reactions) - 1), implied(nrow(reactions))), {
  t.test(reactions$sbp, mu = 120)
})
