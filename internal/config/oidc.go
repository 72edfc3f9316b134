package config

func (c *Config) checkOIDC() error {
	if c.OIDC == nil || c.Need("public_url") != nil {
		return nil
	}
	return c.check("oidc", c.OIDC.Check(c.PublicURL, c.Reviewers))
}
