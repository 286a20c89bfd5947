output "values" {
  value = {
    source_file = var.source_file
    level = var.level
    shape = var.shape
  }
}
