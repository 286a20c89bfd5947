policy "maximum-size" {
  query             = "data.size.deny"
  enforcement_level = "mandatory"
  description       = "Servers and disks stay within the usual budget."
}
