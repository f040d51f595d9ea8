package publish

// Underestimate sets a gas adjustment that a [Config] would refuse.
func (p *Publisher) Underestimate(factor float64) { p.config.GasAdjustment = factor }
