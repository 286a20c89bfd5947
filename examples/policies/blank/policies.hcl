policy "my-policy" {
  query             = "data.main.deny"
  enforcement_level = "advisory" # or "mandatory"
  description       = "What the rule is for."
}
