# BART with the treatment as a covariate, as the subgroup study runs it. Argument: a seed.
arguments <- commandArgs(trailingOnly = TRUE)
directory <- arguments[1]
suppressMessages(library(dbarts))
set.seed(as.integer(arguments[2]))

data <- read.csv(file.path(directory, "data.csv"))
x <- as.matrix(data[names(data) != "outcome"])
# The fit gives the observed arm, so only the other arm has to be predicted.
other_arm <- x
other_arm[, "treatment"] <- 1 - x[, "treatment"]
link <- if (all(data$outcome %in% 0:1)) pnorm else identity

start <- proc.time()
fit <- bart(x, data$outcome, other_arm, ntree = 200, nskip = 100, ndpost = 1000, verbose = FALSE)
effect <- colMeans(link(fit$yhat.train) - link(fit$yhat.test)) * (2 * data$treatment - 1)
elapsed <- proc.time() - start

run <- data.frame(seconds = elapsed[[1]] + elapsed[[2]], version = format(packageVersion("dbarts")))
write.csv(data.frame(effect), file.path(directory, "out", "units.csv"), row.names = FALSE)
write.csv(run, file.path(directory, "out", "run.csv"), row.names = FALSE)
