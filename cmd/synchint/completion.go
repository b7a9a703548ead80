package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts hand the words typed so far back to this command, so they never go out of date.
var completionScripts = map[string]string{
	"bash": `_synchint() {
  COMPREPLY=($(compgen -W "$(synchint completion bash --after="${COMP_WORDS[*]:0:COMP_CWORD}")" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _synchint synchint`,
	"zsh": `_synchint() {
  compadd -- ${(f)"$(synchint completion zsh --after="${words[1,CURRENT-1]}")"} || _files
}
compdef _synchint synchint`,
	"fish": `complete -c synchint -a '(synchint completion fish --after=(commandline -opc | string join " "))'`,
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish. Load it with: source <(synchint completion bash)"`
	After string `hidden:""`
}

func (c completionCmd) Run(env *environment, app *kong.Context) error {
	output := completionScripts[c.Shell]
	if typed := strings.Fields(c.After); len(typed) > 0 {
		output = strings.Join(nextWords(app.Model.Node, typed[1:]), "\n")
	}
	_, err := fmt.Fprintln(env.stdout, output)
	return err
}

// nextWords returns nothing after a flag that takes a value, so that the shell offers files.
func nextWords(node *kong.Node, typed []string) (words []string) {
	for _, word := range typed {
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			node = node.Children[i]
		}
	}
	for _, child := range node.Children {
		words = append(words, child.Name)
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if last := len(typed) - 1; last >= 0 && !flag.IsBool() && (typed[last] == "--"+flag.Name || typed[last] == "-"+string(flag.Short)) {
			return nil
		}
		words = append(words, "--"+flag.Name)
	}
	return words
}
