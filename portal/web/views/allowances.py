from portal.web.views import costs, lifetimes, quotas

routes = [*lifetimes.routes, *quotas.routes, *costs.routes]
