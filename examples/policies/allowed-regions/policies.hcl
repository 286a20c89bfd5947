policy "allowed-regions" {
  query             = "data.regions.deny"
  enforcement_level = "mandatory"
  description       = "Data stays in the regions that the organization has chosen."
}
