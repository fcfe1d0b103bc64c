# Writes each recipe's output to the working folder, and its label and kinds to made.csv.

suppressPackageStartupMessages({
  library(dplyr)
  library(survival)
})
options(width = 100, dplyr.summarise.inform = FALSE)
set.seed(20)
d <- read.csv("rows.csv", na.strings = "")

recipe <- function(label) {
  function(file, kinds, output) {
    code <- substitute(output)
    writeLines(capture.output(eval(code, new.env())), file)
    line <- paste(file, label, paste(unique(kinds), collapse = " "), sep = ",")
    cat(line, "\n", sep = "", file = "made.csv", append = TRUE)
  }
}
safe <- recipe("safe")
unsafe <- recipe("unsafe")

for (script in c("facts.R", "tables.R", "summaries.R", "models.R", "survival.R")) {
  source(file.path(commandArgs(trailingOnly = TRUE), script))
}
