# Small helpers and constants, and the text of the Stan library.

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x
refuse <- function(...) stop(..., call. = FALSE)
number <- function(x) sprintf("%.15g", x)
quoted <- function(x) toString(sprintf('"%s"', unique(x)))
prefixed <- function(dpar, x) paste0(dpar, ifelse(nzchar(dpar), "_", ""), x, recycle0 = TRUE)
suffixed <- function(x, dpar) paste0(x, ifelse(nzchar(dpar), "_", ""), dpar, recycle0 = TRUE)
squeezed <- function(x) gsub("[[:space:]]", "", x)
root <- function(increasing, near = c(-1, 1)) uniroot(increasing, near, extendInt = "upX", tol = 1e-13)$root
is_number <- function(x, above = -Inf, below = Inf) {
  is.numeric(x) && length(x) == 1 && is.finite(x) && x > above && x < below
}

LIBRARY <- local({
  sourced <- unlist(lapply(sys.frames(), \(frame) if (is.character(frame$ofile)) frame$ofile))
  paths <- file.path(c(dirname(utils::tail(c(".", sourced), 1)), "."), "predcp.stanfunctions")
  if (!any(file.exists(paths))) {
    refuse("There is no predcp.stanfunctions beside predcp.R. Copy it there.")
  }
  paste(readLines(paths[file.exists(paths)][1], encoding = "UTF-8"), collapse = "\n")
})
CONCENTRATION <- 0.35
ROUNDING <- 1e-13
LEVELS <- c(0.5, 0.05, 0.95)

# Points and weights for an expectation over a standard normal. They crowd towards zero.
NODES <- sinh(seq(-8, 8, length.out = 800)) * 12 / sinh(8)
WEIGHTS <- prop.table(dnorm(NODES) * cosh(seq(-8, 8, length.out = 800)))
