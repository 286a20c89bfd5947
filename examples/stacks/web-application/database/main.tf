variable "name" {
  type = string
}

variable "keep_backups" {
  type = bool
}

resource "random_id" "suffix" {
  byte_length = 4
}

resource "aws_dynamodb_table" "messages" {
  name         = "${var.name}-${random_id.suffix.hex}"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "id"
  attribute {
    name = "id"
    type = "S"
  }
  point_in_time_recovery {
    enabled = var.keep_backups
  }
}

output "table_name" {
  value = aws_dynamodb_table.messages.name
}

output "table_arn" {
  value = aws_dynamodb_table.messages.arn
}
