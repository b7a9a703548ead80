package httpapi

func (a *api) routeAttempts() {}
