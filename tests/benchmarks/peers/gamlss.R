# GAMLSS as growth charts use it: a Box-Cox t, with a penalized spline in age, sex and a random site effect in
# both the median and the spread.
#
# Usage: Rscript gamlss.R TABLE OUT. TABLE has split, age, sex and site, then regions. OUT gets the fit's
# seconds and the test rows' z and log density, which are empty for a region that could not be fitted.

suppressMessages(library(gamlss))
paths <- commandArgs(trailingOnly = TRUE)
table <- read.delim(paths[1], check.names = FALSE, stringsAsFactors = TRUE)
is_test <- table$split == "test"
terms <- c("pb(age)", "sex"[nlevels(table$sex) > 1], "random(site)"[nlevels(table$site) > 1])

for (region in names(table)[-(1:4)]) {
  scans <- cbind(table[2:4], y = table[[region]])
  training <- scans[!is_test, ]
  test <- scans[is_test, ]
  scores <- data.frame(region, seconds = NA, z = rep(NA, nrow(test)), log_density = NA)
  try(suppressWarnings({
    scores$seconds <- system.time(
      fit <- gamlss(reformulate(terms, "y"), reformulate(terms), family = BCTo, data = training, trace = FALSE)
    )[["elapsed"]]
    capture.output(at <- predictAll(fit, newdata = test[1:3], data = training))
    scores$z <- qnorm(pBCTo(test$y, at$mu, at$sigma, at$nu, at$tau))
    scores$log_density <- dBCTo(test$y, at$mu, at$sigma, at$nu, at$tau, log = TRUE)
  }))
  is_first <- !file.exists(paths[2])
  write.table(scores, paths[2], sep = "\t", row.names = FALSE, col.names = is_first, append = !is_first)
}
