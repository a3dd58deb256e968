// Makes calls whose counts and parents are known, prints "ready", and waits inside Main for its input to end.
// A `+ 1` or a later statement keeps a call from becoming a tail call.
using System;
using System.Threading;

namespace App;

static class Program
{
    static int sink;

    static void Main(string[] arguments)
    {
        if (arguments[0] == "shapes") Shapes(); else Serve();
        Console.WriteLine("ready");
        Console.In.ReadToEnd();
        sink++;
    }

    static void Shapes()
    {
        for (int i = 0; i < 10; i++) sink += Even(9);
        sink += Fib(10);
        for (int i = 0; i < 7; i++) Catcher();
        for (int i = 0; i < 3; i++) sink += CatchAtDepth(4);
        Filtered();
        Replaced();
        Rethrown();
        ThroughFramework();
        sink += Größe.Inner<string>.Run();
        // One after another, so that each can take the last one's place.
        for (int i = 0; i < 6; i++)
        {
            var thread = new Thread(Worker) { Name = $"worker-{i % 2}" };
            thread.Start();
            thread.Join();
        }
        Thread.CurrentThread.Name = "main";
        sink++;
    }

    static int Even(int n) => n == 0 ? 1 : Odd(n - 1);
    static int Odd(int n) => n == 0 ? 0 : Even(n - 1);
    static int Fib(int n) => n < 2 ? n : Fib(n - 1) + Fib(n - 2);
    static int Leaf() => 1;

    static void Thrower() => throw new InvalidOperationException();

    static void Catcher()
    {
        try { Middle(); } catch (InvalidOperationException) { sink += Leaf(); }
    }

    static void Middle()
    {
        try { Thrower(); } finally { Cleanup(); }
    }

    // Throws and catches while another exception is on its way.
    static void Cleanup()
    {
        try { Thrower(); } catch (InvalidOperationException) { sink++; }
    }

    // Only the frames inside the one that catches are unwound, though all are of one function.
    static int CatchAtDepth(int n)
    {
        if (n == 0) throw new ArgumentException();
        if (n != 3) return CatchAtDepth(n - 1) + 1;
        try { return CatchAtDepth(n - 1) + 1; } catch (ArgumentException) { return Leaf() + 1; }
    }

    // A filter runs before anything is unwound.
    static void Filtered()
    {
        try { Thrower(); } catch (Exception) when (Leaf() == 1) { sink++; }
    }

    // The second exception takes the place of the first.
    static void Replaced()
    {
        try { ThrowTwice(); } catch (InvalidOperationException) { sink += Leaf(); }
    }

    static void ThrowTwice()
    {
        try { Thrower(); } finally { Thrower(); }
    }

    static void Rethrown()
    {
        try { Rethrow(); } catch (InvalidOperationException) { sink += Leaf(); }
    }

    static void Rethrow()
    {
        try { Thrower(); } catch (InvalidOperationException) { throw; }
    }

    static void ThroughFramework()
    {
        try { Array.ForEach(new int[1], Refuse); } catch (InvalidOperationException) { sink += Leaf(); }
    }

    static void Refuse(int item) => throw new InvalidOperationException();

    static void Worker()
    {
        for (int i = 0; i < 1000; i++) sink += Leaf();
    }

    static void Serve()
    {
        for (int request = 0; request < 1_000_000; request++) sink += Handle(request);
    }

    static int Handle(int request) => Lookup(request) + 1;

    static int Lookup(int request)
    {
        if (request == 990_000) Thread.Sleep(1500);
        return request & 1;
    }
}

static class Größe
{
    public static class Inner<T>
    {
        public static int Run() => typeof(T).Name.Length + 1;
    }
}
