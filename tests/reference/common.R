# Shared by the scripts here. Run one from this folder: Rscript fits.R
stopifnot(nzchar(Sys.setlocale("LC_COLLATE", "en_US.UTF-8")))
stopifnot(nzchar(Sys.setlocale("LC_CTYPE", "en_US.UTF-8")))
Sys.setenv(TZ = "UTC")
options(useFancyQuotes = FALSE, width = 80)

dataset <- function(name) as.data.frame(getExportedValue("datasets", name))

printed <- function(x) paste(capture.output(print(x)), collapse = "\n")

# One case to a line, so that a change shows as a small diff.
write_reference <- function(cases, topic) {
  json <- function(x) jsonlite::toJSON(x, digits = I(15), auto_unbox = TRUE, na = "string", null = "null")
  cases <- c(list(r_version = R.version.string), cases)
  lines <- paste0(vapply(names(cases), json, ""), ": ", vapply(cases, json, ""))
  writeLines(c("{", paste(lines, collapse = ",\n"), "}"), paste0(topic, ".json"))
}
