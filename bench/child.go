package main

import (
	"io"
	"net/rpc"
	"os"

	"github.com/synchint/synchint/bench/proc"
	serving "github.com/synchint/synchint/internal/server"
)

// childCommand makes this program a child: the fake provider or a peer, in a process of its own.
const childCommand = "child"

// child takes calls over its standard input and output.
type child struct {
	*proc.Process
	*rpc.Client
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// None is a call's argument or reply when it has none.
type None struct{}

func (b *bench) startChild() child {
	cmd := proc.Command(must(os.Executable()), childCommand)
	conn := pipes{must(cmd.StdoutPipe()), must(cmd.StdinPipe())}
	return child{b.start(cmd), rpc.NewClient(conn)}
}

func serveParent() {
	defer serving.Headroom()() // the peers get what serve gives itself
	check(rpc.Register(new(Fakes)))
	check(rpc.Register(new(BareLoop)))
	check(rpc.Register(new(River)))
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
}
