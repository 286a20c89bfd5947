# Make it "mandatory" once your modules set these tags.
policy "required-tags" {
  query             = "data.tags.deny"
  enforcement_level = "advisory"
  description       = "Every resource says what it is and who pays for it."
}
