# Measures one R tool on one workload, by the same method as worker.py.

job <- jsonlite::fromJSON(commandArgs(trailingOnly = TRUE)[1])
source(file.path(job$tools_folder, "tasks.R"))

read_data <- function(folder) {
  columns <- jsonlite::read_json(file.path(folder, "columns.json"))
  names(columns) <- vapply(columns, `[[`, "", "name")
  list2DF(lapply(columns, function(column) {
    path <- file.path(folder, column$name)
    if (column$kind == "number") return(readBin(path, "double", file.size(path) / 8))
    codes <- readBin(path, "integer", file.size(path) / 4) + 1L
    levels <- unlist(column$levels)
    if (column$kind == "text") levels[codes] else structure(codes, levels = levels, class = "factor")
  }))
}

peak_bytes <- function() {
  1024 * as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
}

now <- function() as.numeric(Sys.time())

timed <- function(way) {
  file.create(job$heartbeat)
  start <- now()
  result <- way$run()
  list(seconds = now() - start, result = result)
}

measure <- function(way) {
  gc()
  cat("5", file = "/proc/self/clear_refs")
  loaded <- peak_bytes()
  start <- now()
  first <- timed(way)
  peak <- peak_bytes()
  answer <- way$read(first$result)
  times <- first$seconds
  rm(first)

  while ((spent <- now() - start) < job$budget$most_seconds) {
    if (length(times) >= job$budget$runs && spent > job$budget$least_seconds) break
    times <- c(times, timed(way)$seconds)
  }
  list(seconds = median(times), runs = length(times), extra = peak - loaded, total = peak,
       label = way$label, note = way$note, answer = answer)
}

task <- tasks[[job$tool]][[job$task]]
# Twice, because R compiles a function on its second call.
for (each in task(read_data(job$warm_up), job$model)) replicate(2, each$run(), simplify = FALSE)
frame <- read_data(job$data)
for (each in task(frame, job$model)) {
  line <- jsonlite::toJSON(measure(each), auto_unbox = TRUE, digits = NA, na = "null", null = "null")
  cat(line, "\n", file = job$results, append = TRUE)
}
