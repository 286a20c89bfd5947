variable "name" {
  type = string
}

variable "greeting" {
  type = string
}

variable "api" {
  type = string
}

resource "aws_s3_bucket" "site" {
  bucket        = var.name
  force_destroy = true
}

resource "aws_s3_bucket_public_access_block" "site" {
  bucket             = aws_s3_bucket.site.id
  block_public_acls  = true
  ignore_public_acls = true
}

resource "aws_s3_bucket_policy" "site" {
  bucket = aws_s3_bucket_public_access_block.site.bucket
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = "*", Action = "s3:GetObject", Resource = "${aws_s3_bucket.site.arn}/*" }]
  })
}

resource "aws_s3_object" "page" {
  bucket       = aws_s3_bucket.site.id
  key          = "index.html"
  content_type = "text/html; charset=utf-8"
  # jsonencode escapes what is special in HTML, so an answer stays text.
  content = templatefile("${path.module}/index.html", { settings = jsonencode({ greeting = var.greeting, api = var.api }) })
}

output "url" {
  value = "https://${aws_s3_bucket.site.bucket_regional_domain_name}/${aws_s3_object.page.key}"
}
