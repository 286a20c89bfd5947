"""Every write to people, organizations, teams and projects."""
