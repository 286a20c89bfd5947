from portal.api import costs, lifetimes, quotas

routes = [*lifetimes.routes, *quotas.routes, *costs.routes]
