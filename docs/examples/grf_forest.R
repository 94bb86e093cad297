# grf's causal forest as a tehbench method:
#   tehbench run subgroups --methods bart,docs/examples/grf_forest.R --replicates 10
library(grf)

fit <- function(x, treatment, outcome, propensity, trees = 500) {
  # Where propensity is NULL, grf estimates it.
  forest <- causal_forest(x, outcome, treatment, W.hat = propensity, num.trees = trees, num.threads = 1)
  estimate <- predict(forest, estimate.variance = TRUE, num.threads = 1)
  margin <- qnorm(0.975) * sqrt(estimate$variance.estimates)
  effect <- estimate$predictions
  list(
    effect = effect, lower = effect - margin, upper = effect + margin,
    importance = variable_importance(forest),
    heterogeneity_p = test_calibration(forest)["differential.forest.prediction", 4]
  )
}
