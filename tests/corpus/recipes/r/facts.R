# What an output discloses, as in facts.py. Each function returns finding kinds, or NULL.

if_small <- function(kind, ...) if (any(unlist(list(...)) %in% 1:20)) kind
shown <- function(...) if_small("small-count", ...)
implied <- function(...) if_small("derivable", ...)
absent <- function(rows, columns) colSums(is.na(rows[columns]))

whole <- function(rows, by) {
  if (length(by) < 2) return(NULL)
  levels <- tapply(rows[[tail(by, 1)]], rows[head(by, -1)], function(x) length(unique(x)))
  if (any(levels == 1, na.rm = TRUE)) "whole-group"
}

cells <- function(rows, ...) {
  by <- c(...)
  c(shown(table(rows[by])), implied(absent(rows, by)), whole(rows, by))
}

shares <- function(rows, ...) c(implied(table(rows[c(...)])), whole(rows, c(...)))

extremes <- function(values, column) {
  if (any(unlist(values) %in% range(column, na.rm = TRUE))) "extreme"
}

individuals <- function(part) if (nrow(merge(part, d)) >= nrow(part)) "row-level"

freedom <- function(residual) {
  stopifnot(!residual %in% 10:20)
  if (residual < 10) "few-degrees-of-freedom"
}

fitted_on <- function(fit) {
  c(freedom(df.residual(fit)), implied(nobs(fit)), shown(length(fit$na.action)))
}

curve_at <- function(fit, times) {
  read <- summary(fit, times = times)
  if_small("survival-step", read$n.event, read$n.censor, read$n.risk)
}
