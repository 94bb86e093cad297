# The mean distance to the nearest medoid that cluster::pam reaches. Arguments: directory, groups.
args <- commandArgs(trailingOnly = TRUE)
matrix <- as.matrix(read.csv(file.path(args[1], "dissimilarity.csv")))
fit <- cluster::pam(as.dist(matrix), as.integer(args[2]))
write.csv(data.frame(cost = fit$objective[["swap"]]), file.path(args[1], "out", "pam.csv"),
          row.names = FALSE)
