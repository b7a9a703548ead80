package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/doctor"
)

type doctorCmd struct {
	Send   bool     `help:"Also push one hint to the named device, outside the pipeline, and show the provider's answer."`
	Device []string `arg:"" optional:"" name:"tenant recipient device" help:"The device for --send."`
	jsonFlag
}

func (c doctorCmd) Run(ctx context.Context, env *environment) error {
	var target *devices.Name
	if c.Send && len(c.Device) == 3 {
		target = &devices.Name{Tenant: c.Device[0], Recipient: c.Device[1], Device: c.Device[2]}
	} else if c.Send || len(c.Device) > 0 {
		return errors.New("to push to one device, write: synchint doctor --send TENANT RECIPIENT DEVICE")
	}
	file, err := env.load()
	if err != nil {
		return err
	}
	findings := doctor.Examine(ctx, file, target)
	if c.JSON {
		err = printJSON(env.stdout, findings)
	} else {
		table := tabwriter.NewWriter(env.stdout, 0, 0, 2, ' ', 0)
		for _, finding := range findings {
			fmt.Fprintf(table, "%s\t%s\t%s\n", finding.Status, finding.Check, strings.Join(strings.Fields(finding.Detail), " "))
			if finding.Fix != "" {
				fmt.Fprintf(table, "\t\tfix: %s\n", finding.Fix)
			}
		}
		err = table.Flush()
	}
	if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Fail }) {
		return errors.New("some checks failed")
	}
	return err
}
