# M_Norm or M_Flex of Shahn and Madigan in JAGS. Arguments: directory, errors, seed, seconds.
suppressMessages(library(rjags))
args <- commandArgs(trailingOnly = TRUE)
table <- read.csv(file.path(args[1], "data.csv"))
start <- read.csv(file.path(args[1], "start.csv"))
mixture <- args[2] == "mixture"
load.module("glm", quiet = TRUE)

errors <- if (mixture) "
  for (i in 1:n) {
    component[i] ~ dcat(q[z[i] + 1, ])
    y[i] ~ dnorm(mu[i] + d[z[i] + 1, component[i]], pow(s[z[i] + 1, component[i]], -2))
  }
  for (arm in 1:2) {
    q[arm, 1:3] ~ ddirch(rep(1, 3))
    for (c in 1:2) { d[arm, c] ~ dnorm(0, 0.001) }
    d[arm, 3] <- -(q[arm, 1] * d[arm, 1] + q[arm, 2] * d[arm, 2]) / q[arm, 3]
    for (c in 1:3) { s[arm, c] ~ dunif(0, 10) }
  }" else "
  for (i in 1:n) { y[i] ~ dnorm(mu[i], pow(s[z[i] + 1], -2)) }
  for (arm in 1:2) { s[arm] ~ dunif(0, 10) }"

text <- paste("model {
  for (i in 1:n) {
    G[i] ~ dbern(ilogit(alpha_G + inprod(x[i, ], beta_G)))
    mu[i] <- alpha_C[G[i] + 1] + inprod(x[i, ], beta_C[G[i] + 1, ]) +
      z[i] * (lambda + G[i] * lambda_gap + inprod(x[i, ], beta_delta))
  }
  for (j in 1:p) {
    beta_G[j] ~ dnorm(0, pow(tau_G, -2))
    beta_delta[j] ~ dnorm(0, pow(tau_delta, -2))
    for (k in 1:2) { beta_C[k, j] ~ dnorm(0, pow(tau_C, -2)) }
  }
  for (k in 1:2) { alpha_C[k] ~ dnorm(0, 0.001) }
  alpha_G ~ dnorm(0, 0.001)
  lambda ~ dnorm(0, 0.001)
  lambda_gap ~ dnorm(0, 0.001) T(0, )
  tau_G ~ dunif(0, 5)
  tau_C ~ dunif(0, 10)
  tau_delta ~ dunif(0, 10)", errors, "}")

x <- as.matrix(table[grep("^x", names(table))])
data <- list(x = x, z = table$treatment, y = table$outcome, n = nrow(x), p = ncol(x))
chains <- 2
inits <- lapply(seq_len(chains), function(chain) {
  list(G = start$class, .RNG.name = "base::Mersenne-Twister", .RNG.seed = as.integer(args[3]) + chain)
})
model <- jags.model(textConnection(text), data, inits, chains, n.adapt = 0, quiet = TRUE)
get_cpu_time <- function() sum(proc.time()[1:2])
start_time <- get_cpu_time()
warm_up <- 200
invisible(adapt(model, warm_up, end.adaptation = TRUE, progress.bar = "none"))
tuned_time <- get_cpu_time()
iterations <- max(200, round(warm_up * as.numeric(args[4]) / (tuned_time - start_time)))
monitored <- c("alpha_C", "alpha_G", "beta_C", "beta_G", "beta_delta", "lambda", "lambda_gap")
draws <- coda.samples(model, monitored, iterations, progress.bar = "none")
run <- data.frame(seconds = get_cpu_time() - start_time, chains = chains, version = as.character(jags.version()))

write.csv(as.matrix(draws), file.path(args[1], "out", "draws.csv"), row.names = FALSE)
write.csv(run, file.path(args[1], "out", "run.csv"), row.names = FALSE)
