# twang at the setting of Anoke et al. Arguments: directory, seed.
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(twang))
data <- read.csv(file.path(args[1], "data.csv"))
formula <- reformulate(setdiff(names(data), c("treatment", "outcome")), "treatment")
set.seed(as.integer(args[2]))
time <- system.time(
  fit <- ps(formula, data, n.trees = 20000, interaction.depth = 2, shrinkage = 0.0005,
            bag.fraction = 0.5, stop.method = "ks.mean", estimand = "ATE", verbose = FALSE)
)
write.csv(data.frame(propensity = fit$ps[[1]]), file.path(args[1], "out", "units.csv"),
          row.names = FALSE)
write.csv(data.frame(seconds = time[["user.self"]] + time[["sys.self"]],
                     version = as.character(packageVersion("twang"))),
          file.path(args[1], "out", "run.csv"), row.names = FALSE)
