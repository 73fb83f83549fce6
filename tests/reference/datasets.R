# Exports the bundled data sets, and records what R holds so that the tests can compare.
source("common.R")

bundled <- c(
  "airquality", "cars", "esoph", "faithful", "infert", "InsectSprays", "iris", "longley", "mtcars",
  "npk", "PlantGrowth", "swiss", "Titanic", "ToothGrowth", "trees", "UCBAdmissions", "warpbreaks"
)
labelled <- c("longley", "mtcars", "swiss")

describe <- function(column) {
  list(
    levels = if (is.factor(column)) levels(column),
    ordered = is.ordered(column),
    missing = sum(is.na(column)),
    checksum = sum(as.numeric(column) * seq_along(column), na.rm = TRUE)
  )
}

cases <- sapply(bundled, simplify = FALSE, function(name) {
  frame <- dataset(name)
  path <- file.path("..", "..", "glmkit", "datasets", paste0(name, ".csv"))
  write.csv(frame, path, row.names = name %in% labelled, quote = FALSE, na = "")
  list(rows = nrow(frame), columns = lapply(frame, describe))
})
write_reference(cases, "datasets")
