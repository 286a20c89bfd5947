variable "table_name" {
  type = string
}

variable "table_arn" {
  type = string
}

resource "aws_iam_role" "function" {
  name = var.table_name
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "table" {
  role = aws_iam_role.function.id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["dynamodb:PutItem", "dynamodb:Scan"], Resource = var.table_arn }]
  })
}

# function.zip holds handler.py. After changing that, run: zip -X function.zip handler.py
resource "aws_lambda_function" "api" {
  function_name    = var.table_name
  role             = aws_iam_role.function.arn
  runtime          = "python3.13"
  handler          = "handler.answer"
  filename         = "${path.module}/function.zip"
  source_code_hash = filebase64sha256("${path.module}/function.zip")
  environment {
    variables = { TABLE = var.table_name }
  }
}

resource "aws_lambda_function_url" "api" {
  function_name      = aws_lambda_function.api.function_name
  authorization_type = "NONE"
  cors {
    allow_origins = ["*"]
    allow_methods = ["GET", "POST"]
  }
}

output "url" {
  value = aws_lambda_function_url.api.function_url
}
