variable "notes" {
  type = object({
    text = optional(string, <<-TEXT
      one
      two
    TEXT
    ) # kept
    size = optional(number, 1)
  })
  default = {}
  validation {
    condition = var.notes.size < 3
    error_message = <<-TEXT
      Too large.
      Use 1 or 2.
    TEXT
  }
  validation {
    condition = length(var.notes.text) > 2
    error_message = <<TEXT
Too short.
TEXT
  }
}


output "values" {
  value = {
    notes = var.notes
  }
}
